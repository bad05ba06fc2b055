#include "import/onnx/declarations.h"

#include <algorithm>

namespace onnxcc::onnx {
namespace {

void ReadTensorType(const TypeProto::Tensor& type, Declaration& declared) {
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

// C has no maps. Where a map is read only by a DictVectorizer, the caller passes the row that this would
// make.
void DeclareMapAsRow(const GraphProto& graph, const TypeProto::Map& map, Declaration& input) {
  const auto reads = [&](const NodeProto& node) { return std::ranges::count(node.input(), input.name) > 0; };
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
// One shared name lets one --dim set it for all of them.
void NameBatch(const GraphProto& graph, std::vector<Declaration>& inputs) {
  const auto is_column = [](const Declaration& input) {
    return input.containers.empty() && input.dims && input.dims->size() == 2 && !input.dims->front().size &&
           input.dims->front().name.empty();
  };
  const auto is_tabular = [](const NodeProto& node) { return node.domain() == "ai.onnx.ml"; };
  if (std::ranges::count_if(inputs, is_column) < 2 || std::ranges::none_of(graph.node(), is_tabular)) return;
  for (Declaration& input : inputs) {
    input.is_column = is_column(input);
    if (input.is_column) input.dims.value().front().name = "batch";
  }
}

}  // namespace

Declaration ReadDeclaration(const ValueInfoProto& proto) {
  Declaration declared{.name = proto.name()};
  const TypeProto* type = &proto.type();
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

SourceGraph ReadInputsAndOutputs(const GraphProto& proto) {
  SourceGraph graph;
  for (const auto& input : proto.input()) {
    graph.inputs.push_back(ReadDeclaration(input));
    if (input.type().has_map_type()) DeclareMapAsRow(proto, input.type().map_type(), graph.inputs.back());
  }
  NameBatch(proto, graph.inputs);
  for (const auto& output : proto.output()) graph.outputs.push_back(ReadDeclaration(output));
  return graph;
}

}  // namespace onnxcc::onnx
