#include "import/onnx/value_files.h"

#include "import/blockers.h"
#include "import/files.h"
#include "import/onnx/tensors.h"

namespace onnxcc::onnx {
namespace {

namespace fs = std::filesystem;

Data TakeContainer(OptionalProto& proto, const fs::path& file);

Data TakeContainer(SequenceProto& proto, const fs::path& file) {
  if (proto.map_values_size() > 0) Unsupported("sequences of maps are not supported");
  Data data{.kind = Data::kSequence};
  for (auto& item : *proto.mutable_tensor_values()) data.items.push_back(TakeData(item, file));
  for (auto& item : *proto.mutable_sequence_values()) data.items.push_back(TakeContainer(item, file));
  for (auto& item : *proto.mutable_optional_values()) data.items.push_back(TakeContainer(item, file));
  return data;
}

Data TakeContainer(OptionalProto& proto, const fs::path& file) {
  Data data{.kind = Data::kOptional};
  if (proto.has_tensor_value()) {
    data.items.push_back(TakeData(*proto.mutable_tensor_value(), file));
  } else if (proto.has_sequence_value()) {
    data.items.push_back(TakeContainer(*proto.mutable_sequence_value(), file));
  }
  return data;
}

template <typename Proto>
Proto Parse(const fs::path& file, std::string_view what) {
  Proto proto;
  std::ifstream in = OpenInput(file);
  RefuseLfsPointer(file);
  if (!proto.ParseFromIstream(&in))
    Invalid("this is not an ONNX ", what, ", or it is truncated\n  data is a .pb, .npy or .npz file");
  return proto;
}

template <typename Proto>
std::string NameIn(const fs::path& file) {
  Proto proto;
  std::ifstream in(file, std::ios::binary);
  return proto.ParseFromIstream(&in) ? proto.name() : "";
}

}  // namespace

std::string StoredName(const fs::path& file, Data::Kind kind) {
  // An optional keeps its name in the same field as a sequence.
  const bool is_container = kind == Data::kSequence || kind == Data::kOptional;
  return is_container ? NameIn<SequenceProto>(file) : NameIn<TensorProto>(file);
}

Data ReadValue(const fs::path& file, Data::Kind kind) {
  return InContext(file.string(), [&] {
    if (kind == Data::kSequence) {
      auto proto = Parse<SequenceProto>(file, "sequence");
      return TakeContainer(proto, file);
    }
    if (kind == Data::kOptional) {
      auto proto = Parse<OptionalProto>(file, "optional");
      return TakeContainer(proto, file);
    }
    auto proto = Parse<TensorProto>(file, "tensor");
    return TakeData(proto, file);
  });
}

}  // namespace onnxcc::onnx
