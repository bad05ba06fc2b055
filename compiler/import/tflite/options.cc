#include "import/tflite/options.h"

#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/minireflect.h>

#include <algorithm>

namespace onnxcc::tflite {
namespace {

// Makes an attribute of each field of an option table, through the reflection that flatc generates.
class AttributeCollector : public flatbuffers::IterationVisitor {
 public:
  explicit AttributeCollector(SourceAttributes& attributes) : attributes_(attributes) {}

  void Field(size_t, size_t, flatbuffers::ElementaryType, bool, const flatbuffers::TypeTable*,
             const char* name, const uint8_t*) override {
    name_ = name;
  }
  void Bool(bool value) override { Add(int64_t{value}); }
  void Char(int8_t value, const char* name) override {
    Add(name != nullptr ? Attribute(std::string(name)) : Attribute(int64_t{value}));
  }
  void Int(int32_t value, const char*) override {
    if (list_) {
      list_->push_back(value);
    } else {
      Add(int64_t{value});
    }
  }
  void Float(float value) override { Add(double{value}); }
  void String(const flatbuffers::String* value) override { Add(value->str()); }
  void StartVector() override { list_.emplace(); }
  void EndVector() override { Add(*std::exchange(list_, std::nullopt)); }

 private:
  void Add(Attribute value) {
    if (!name_.starts_with("unused_")) attributes_[name_].value = std::move(value);
  }

  SourceAttributes& attributes_;
  std::string name_;
  std::optional<Ints> list_;
};

// Collects the table that a union holds. A member of the union that our schema lacks has nothing that we
// need.
template <typename Kind>
void Collect(const flatbuffers::TypeTable& members, Kind kind, const void* table,
             SourceAttributes& attributes) {
  const int64_t member =
      flatbuffers::LookupEnum(static_cast<int64_t>(kind), members.values, members.num_elems);
  if (table == nullptr || member <= 0) return;
  AttributeCollector collector(attributes);
  flatbuffers::IterateObject(static_cast<const uint8_t*>(table),
                             members.type_refs[members.type_codes[member].sequence_ref](), &collector);
}

template <typename List>
Attribute ListAttribute(const List& list) {
  Ints integers;
  Floats numbers;
  Strings texts;
  for (size_t k = 0; k < list.size(); ++k) {
    const flexbuffers::Reference item = list[k];
    if (item.IsIntOrUint() || item.IsBool()) integers.push_back(item.AsInt64());
    if (item.IsNumeric()) numbers.push_back(item.AsDouble());
    if (item.IsString()) texts.push_back(item.AsString().str());
  }
  if (integers.size() == list.size()) return integers;
  if (numbers.size() == list.size()) return numbers;
  return texts.size() == list.size() ? Attribute(texts) : ScopedAttribute{};
}

Attribute FlexAttribute(const flexbuffers::Reference& value) {
  if (value.IsIntOrUint() || value.IsBool()) return value.AsInt64();
  if (value.IsFloat()) return value.AsDouble();
  if (value.IsString()) return value.AsString().str();
  if (value.IsTypedVector()) return ListAttribute(value.AsTypedVector());
  if (value.IsFixedTypedVector()) return ListAttribute(value.AsFixedTypedVector());
  return value.IsUntypedVector() ? ListAttribute(value.AsVector()) : ScopedAttribute{};
}

}  // namespace

SourceAttributes BuiltinAttributes(const Operator& op) {
  SourceAttributes attributes;
  Collect(*OptionsTypeTable(), op.options_type(), op.options(), attributes);
  Collect(*MoreOptionsTypeTable(), op.more_options_type(), op.more_options(), attributes);
  return attributes;
}

SourceAttributes CustomAttributes(std::string_view bytes) {
  SourceAttributes attributes;
  if (bytes.empty()) return attributes;
  const std::vector<uint8_t> aligned(bytes.begin(), bytes.end());
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(aligned.data(), aligned.size(), &visited) ||
      !flexbuffers::GetRoot(aligned).IsMap()) {
    attributes["options"].value = Ints(aligned.begin(), aligned.end());
    return attributes;
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(aligned).AsMap();
  for (size_t k = 0; k < std::min(map.size(), map.Keys().size()); ++k)
    attributes[map.Keys()[k].AsKey()].value = FlexAttribute(map.Values()[k]);
  return attributes;
}

}  // namespace onnxcc::tflite
