#include "import/onnx/reader.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "import/blockers.h"
#include "import/files.h"
#include "import/onnx/declarations.h"
#include "import/onnx/tensors.h"
#include "import/opsets.h"
#include "support/hash.h"

namespace onnxcc::onnx {
namespace {

namespace fs = std::filesystem;

std::string Domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// A model or a function that imports a domain twice gets the later version.
template <typename Proto>
Opsets ReadOpsets(const Proto& proto) {
  Opsets opsets;
  for (const auto& opset : proto.opset_import()) {
    int64_t& version = opsets[Domain(opset.domain())];
    version = std::max<int64_t>(version, opset.version());
  }
  return opsets;
}

// The first models did not state the types of their attributes.
int AttributeTypeOf(const AttributeProto& proto) {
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

ModelProto ParseModel(const fs::path& file, Hasher& hasher) {
  ModelProto proto;
  HashedInput input(file, hasher);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&input);
  if (!proto.ParseFromZeroCopyStream(&stream) || !input.ReachedEnd() || !proto.has_graph())
    Invalid(Diagnose(file));
  return proto;
}

// Moves the tensors out of the messages as it goes, so that each weight is in memory once.
class Reader {
 public:
  Reader(fs::path file, Hasher& hasher) : file_(std::move(file)), hasher_(hasher) {}

  Source Read(ModelProto& proto) {
    Source source{.opsets = ReadOpsets(proto), .ir_version = proto.ir_version()};
    if (proto.ir_version() < 3) source.opsets.emplace("", 1);  // Such files name no opsets.
    if (source.opsets.empty()) Invalid("the model names no opset: it may be truncated");
    source.graph = Read(*proto.mutable_graph());
    for (FunctionProto& function : *proto.mutable_functions()) {
      const SourceNode call{
          .domain = Domain(function.domain()), .type = function.name(), .overload = function.overload()};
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
  // A tensor that we cannot represent becomes an obstacle, which only a node that uses it reports.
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

  SourceGraph Read(GraphProto& proto) {
    SourceGraph graph = ReadInputsAndOutputs(proto);
    for (const auto* list : {&proto.input(), &proto.output(), &proto.value_info()}) {
      for (const auto& value : *list) graph.declared.push_back(ReadDeclaration(value));
    }
    // The name is a copy, because reading a tensor clears its message.
    const auto add = [&](const std::string& name, auto& tensor) {
      graph.initializers[name] = ReadLiteral(tensor, Cat("initializer '", name, "'"));
    };
    for (auto& dense : *proto.mutable_initializer()) add(std::string(dense.name()), dense);
    for (auto& sparse : *proto.mutable_sparse_initializer()) add(std::string(sparse.values().name()), sparse);
    for (NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(Read(node));
    return graph;
  }

  SourceFunction Read(FunctionProto& proto) {
    SourceFunction function{.opsets = ReadOpsets(proto)};
    for (AttributeProto& attribute : *proto.mutable_attribute_proto())
      function.defaults[attribute.name()] = Read(attribute, proto.name());
    for (const std::string& name : proto.input()) function.body.inputs.push_back({.name = name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({.name = name});
    for (NodeProto& node : *proto.mutable_node()) function.body.nodes.push_back(Read(node));
    return function;
  }

  SourceNode Read(NodeProto& proto) {
    SourceNode node{.name = proto.name(),
                    .domain = Domain(proto.domain()),
                    .type = proto.op_type(),
                    .overload = proto.overload(),
                    .inputs = Strings(proto.input().begin(), proto.input().end()),
                    .outputs = Strings(proto.output().begin(), proto.output().end())};
    used_domains_.insert(node.domain);
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!node.attributes.emplace(attribute.name(), Read(attribute, node.name)).second) {
        Invalid("node '", node.name, "' has the attribute '", attribute.name(), "' twice");
      }
    }
    return node;
  }

  SourceAttribute Read(AttributeProto& proto, const std::string& owner) {
    if (!proto.ref_attr_name().empty()) return {.reference = proto.ref_attr_name()};
    const auto what = [&] { return Cat("attribute '", proto.name(), "' of '", owner, "'"); };
    switch (AttributeTypeOf(proto)) {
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
      default:  // No operator that we have reads an attribute of another type.
        return {};
    }
  }

  fs::path file_;
  Hasher& hasher_;
  std::set<std::string> used_domains_;
};

}  // namespace

Source Read(const fs::path& file) {
  Hasher hasher;
  ModelProto proto = ParseModel(file, hasher);
  Source source = Reader(file, hasher).Read(proto);
  source.hash = hasher.Hex();
  return source;
}

SourceGraph ReadSignature(const fs::path& file) {
  Hasher unused;
  const ModelProto proto = ParseModel(file, unused);
  std::set<std::string> weights;
  for (const auto& dense : proto.graph().initializer()) weights.insert(dense.name());
  for (const auto& sparse : proto.graph().sparse_initializer()) weights.insert(sparse.values().name());
  SourceGraph graph = ReadInputsAndOutputs(proto.graph());
  std::erase_if(graph.inputs, [&](const Declaration& input) { return weights.contains(input.name); });
  return graph;
}

}  // namespace onnxcc::onnx
