#include "import/onnx/reader.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/unknown_field_set.h>
#include "import/blockers.h"
#include "import/files.h"
#include "import/onnx/domains.h"
#include "import/onnx/protos.h"
#include "support/hash.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;
using onnx::AttributeProto;

// Fields that ONNX gained after release 1.12.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

// The bytes of a field that the ONNX library may or may not know. Parsed as a message without fields,
// everything is unknown alike. That copies the message, so it is done only where the field can be.
template <typename Proto>
Strings NewerField(const Proto& proto, int number) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(proto.SerializeAsString())) Invalid("the model is damaged");
  Strings found;
  for (int k = 0; k < fields.field_count(); ++k) {
    const auto& field = fields.field(k);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string LastOf(const Strings& values) { return values.empty() ? "" : values.back(); }

std::string Domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Proto>
Opsets ReadOpsets(const Proto& proto) {
  Opsets opsets;
  for (const auto& opset : proto.opset_import()) {
    int64_t& version = opsets[Domain(opset.domain())];
    version = std::max<int64_t>(version, opset.version());
  }
  return opsets;
}

template <typename TensorType>
void ReadTensorType(const TensorType& type, Declaration& declared) {
  declared.element_type = type.elem_type();
  if (!type.has_shape()) return;
  declared.dims.emplace();
  for (const auto& dim : type.shape().dim()) {
    DeclaredDim& added = declared.dims->emplace_back();
    // Exporters also write an unknown size as -1 or as "?".
    if (dim.has_dim_value() && dim.dim_value() >= 0) added.size = dim.dim_value();
    if (dim.dim_param() != "?") added.name = dim.dim_param();
  }
}

Declaration ReadDeclaration(const onnx::ValueInfoProto& proto) {
  Declaration declared{.name = proto.name()};
  const onnx::TypeProto* type = &proto.type();
  while (type->has_sequence_type() || type->has_optional_type()) {
    const bool is_sequence = type->has_sequence_type();
    declared.containers.push_back(is_sequence ? Data::kSequence : Data::kOptional);
    type = is_sequence ? &type->sequence_type().elem_type() : &type->optional_type().elem_type();
  }
  declared.is_map = type->has_map_type();
  if (type->has_tensor_type()) ReadTensorType(type->tensor_type(), declared);
  if (type->has_sparse_tensor_type()) ReadTensorType(type->sparse_tensor_type(), declared);
  return declared;
}

void DeclareMapAsRow(const onnx::GraphProto& graph, const onnx::TypeProto::Map& map, Declaration& input) {
  const auto reads = [&](const onnx::NodeProto& node) {
    return std::ranges::count(node.input(), input.name) > 0;
  };
  const auto reader = std::ranges::find_if(graph.node(), reads);
  if (std::ranges::count_if(graph.node(), reads) != 1 || reader->op_type() != "DictVectorizer") return;
  for (const auto& vocabulary : reader->attribute()) {
    input.keys.insert(input.keys.end(), vocabulary.strings().begin(), vocabulary.strings().end());
    for (const int64_t key : vocabulary.ints()) input.keys.push_back(Cat(key));
  }
  input.is_map = false;
  input.element_type = map.value_type().tensor_type().elem_type();
  input.dims = {{.size = 1}, {.size = input.keys.size()}};
}

// The exporters of tabular models make an input of each column, and leave its number of rows without a name.
void NameBatch(const onnx::GraphProto& graph, std::vector<Declaration>& inputs) {
  const auto is_column = [](const Declaration& input) {
    return input.containers.empty() && input.dims && input.dims->size() == 2 && !input.dims->front().size &&
           input.dims->front().name.empty();
  };
  const auto is_tabular = [](const onnx::NodeProto& node) { return node.domain() == "ai.onnx.ml"; };
  if (std::ranges::count_if(inputs, is_column) < 2 || std::ranges::none_of(graph.node(), is_tabular)) return;
  for (Declaration& input : inputs) {
    input.is_column = is_column(input);
    if (input.is_column) input.dims.value().front().name = "batch";
  }
}

SourceGraph ReadDeclarations(const onnx::GraphProto& proto) {
  SourceGraph graph;
  for (const auto& input : proto.input()) {
    graph.inputs.push_back(ReadDeclaration(input));
    if (input.type().has_map_type()) DeclareMapAsRow(proto, input.type().map_type(), graph.inputs.back());
  }
  NameBatch(proto, graph.inputs);
  for (const auto& output : proto.output()) graph.outputs.push_back(ReadDeclaration(output));
  return graph;
}

// The first models did not state the types of their attributes.
AttributeProto::AttributeType TypeOf(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  return proto.strings_size() > 0 ? AttributeProto::STRINGS : AttributeProto::INTS;
}

SourceAttribute FromLiteral(Literal literal) {
  const Data& data = literal.data;
  return {.value = data.kind == Data::kStrings ? Attribute(data.strings) : Attribute(data.tensor),
          .literal = std::move(literal)};
}

// Hashes a file while protobuf reads it, so that it is read once and never held whole.
class HashedInput : public google::protobuf::io::CopyingInputStream {
 public:
  HashedInput(const fs::path& file, Hasher& hasher) : in_(OpenInput(file)), hasher_(hasher) {}

  int Read(void* buffer, int size) override {
    char* const bytes = static_cast<char*>(buffer);
    const std::streamsize count = in_.read(bytes, size).gcount();
    hasher_.Add({bytes, static_cast<size_t>(count)});
    return static_cast<int>(count);
  }

  bool ReachedEnd() const { return in_.eof(); }

 private:
  std::ifstream in_;
  Hasher& hasher_;
};

onnx::ModelProto ParseModel(const fs::path& file, Hasher& hasher) {
  onnx::ModelProto proto;
  HashedInput input(file, hasher);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&input);
  if (!proto.ParseFromZeroCopyStream(&stream) || !input.ReachedEnd() || !proto.has_graph())
    Invalid(Diagnose(file));
  return proto;
}

bool IsExternal(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}
bool IsExternal(const onnx::SparseTensorProto& proto) {
  return IsExternal(proto.values()) || IsExternal(proto.indices());
}

// Empties the messages as it goes, so that each weight is in memory once.
class Reader {
 public:
  Reader(fs::path file, Hasher& hasher) : file_(std::move(file)), hasher_(hasher) {}

  Source Read(onnx::ModelProto& proto) {
    has_functions_ = proto.functions_size() > 0;
    Source source{.opsets = ReadOpsets(proto), .ir_version = proto.ir_version()};
    if (proto.ir_version() < 3) source.opsets.emplace("", 1);
    if (source.opsets.empty()) Invalid("the model names no opset: it may be truncated");
    source.graph = Read(*proto.mutable_graph());
    for (onnx::FunctionProto& function : *proto.mutable_functions()) {
      const SourceNode call{.domain = Domain(function.domain()),
                            .type = function.name(),
                            .overload = LastOf(NewerField(function, kFunctionOverload))};
      source.functions[call.FunctionKey()] = Read(function);
    }
    // Graph editors often add a node and forget to import its domain. ONNX Runtime then takes the newest
    // opset.
    for (const std::string& domain : used_domains_) source.opsets.emplace(domain, NewestOpset(domain));
    for (auto& [key, function] : source.functions)
      function.opsets.insert(source.opsets.begin(), source.opsets.end());
    return source;
  }

 private:
  template <typename Proto>
  Literal ReadLiteral(Proto& proto, const std::string& what) {
    try {
      const bool is_external = IsExternal(proto);
      Data data = InContext(what, [&] { return TakeData(proto, file_); });
      if (is_external) hasher_.Add(data.tensor.bytes());
      return {.data = std::move(data)};
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported) throw;
      return {.obstacle = error.what()};
    }
  }

  SourceGraph Read(onnx::GraphProto& proto) {
    SourceGraph graph = ReadDeclarations(proto);
    for (const auto* list : {&proto.input(), &proto.output(), &proto.value_info()}) {
      for (const auto& value : *list) graph.declared.push_back(ReadDeclaration(value));
    }
    const auto add = [&](const std::string& name, auto& tensor) {
      graph.initializers[name] = ReadLiteral(tensor, Cat("initializer '", name, "'"));
    };
    for (auto& dense : *proto.mutable_initializer()) add(std::string(dense.name()), dense);
    for (auto& sparse : *proto.mutable_sparse_initializer()) add(std::string(sparse.values().name()), sparse);
    for (onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(Read(node));
    return graph;
  }

  SourceFunction Read(onnx::FunctionProto& proto) {
    SourceFunction function{.opsets = ReadOpsets(proto)};
    for (const std::string& bytes : NewerField(proto, kFunctionDefaults)) {
      AttributeProto attribute;
      if (!attribute.ParseFromString(bytes)) Invalid("function ", proto.name(), " has a damaged default");
      function.defaults[attribute.name()] = Read(attribute, proto.name());
    }
    for (const std::string& name : proto.input()) function.body.inputs.push_back({.name = name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({.name = name});
    for (onnx::NodeProto& node : *proto.mutable_node()) function.body.nodes.push_back(Read(node));
    return function;
  }

  SourceNode Read(onnx::NodeProto& proto) {
    SourceNode node{.name = proto.name(),
                    .domain = Domain(proto.domain()),
                    .type = proto.op_type(),
                    .inputs = Strings(proto.input().begin(), proto.input().end()),
                    .outputs = Strings(proto.output().begin(), proto.output().end())};
    used_domains_.insert(node.domain);
    for (const std::string& output : node.outputs) node.name = node.name.empty() ? output : node.name;
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!node.attributes.emplace(attribute.name(), Read(attribute, node.name)).second) {
        Invalid("node '", node.name, "' has the attribute '", attribute.name(), "' twice");
      }
    }
    proto.clear_attribute();
    if (has_functions_) node.overload = LastOf(NewerField(proto, kNodeOverload));
    return node;
  }

  SourceAttribute Read(AttributeProto& proto, const std::string& owner) {
    if (!proto.ref_attr_name().empty()) return {.reference = proto.ref_attr_name()};
    const auto what = [&] { return Cat("attribute '", proto.name(), "' of '", owner, "'"); };
    switch (TypeOf(proto)) {
      case AttributeProto::FLOAT:
        return {.value = double{proto.f()}};
      case AttributeProto::INT:
        return {.value = int64_t{proto.i()}};
      case AttributeProto::FLOATS:
        return {.value = Floats(proto.floats().begin(), proto.floats().end())};
      case AttributeProto::INTS:
        return {.value = Ints(proto.ints().begin(), proto.ints().end())};
      case AttributeProto::STRING:
        return {.value = proto.s(), .literal = Literal{{.kind = Data::kStrings, .strings = {proto.s()}}}};
      case AttributeProto::STRINGS:
        return FromLiteral({{.kind = Data::kStrings,
                             .dims = {proto.strings_size()},
                             .strings = Strings(proto.strings().begin(), proto.strings().end())}});
      case AttributeProto::TENSOR:
        return FromLiteral(ReadLiteral(*proto.mutable_t(), what()));
      case AttributeProto::SPARSE_TENSOR:
        return FromLiteral(ReadLiteral(*proto.mutable_sparse_tensor(), what()));
      case AttributeProto::GRAPH:
        return {.graph = std::make_shared<SourceGraph>(Read(*proto.mutable_g()))};
      default:
        return {};
    }
  }

  fs::path file_;
  Hasher& hasher_;
  bool has_functions_ = false;
  std::set<std::string> used_domains_;
};

}  // namespace

Source ReadOnnx(const fs::path& file) {
  Hasher hasher;
  onnx::ModelProto proto = ParseModel(file, hasher);
  Source source = Reader(file, hasher).Read(proto);
  source.hash = hasher.Hex();
  return source;
}

SourceGraph ReadOnnxSignature(const fs::path& file) {
  Hasher unused;
  const onnx::ModelProto proto = ParseModel(file, unused);
  std::set<std::string> weights;
  for (const auto& dense : proto.graph().initializer()) weights.insert(dense.name());
  for (const auto& sparse : proto.graph().sparse_initializer()) weights.insert(sparse.values().name());
  SourceGraph graph = ReadDeclarations(proto.graph());
  std::erase_if(graph.inputs, [&](const Declaration& input) { return weights.contains(input.name); });
  return graph;
}

}  // namespace onnxcc
