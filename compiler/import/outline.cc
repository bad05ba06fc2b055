#include "import/outline.h"

#include <algorithm>
#include <set>

#include "import/arrange.h"
#include "import/read.h"

namespace onnxcc {
namespace {

std::string ElementText(const Declaration& declared) {
  if (declared.is_map) return "map";
  if (declared.HoldsStrings()) return "string";
  const std::optional<DType> type = DTypeFromOnnx(declared.element_type);
  return type ? Cat(*type) : "?";
}

std::string DimText(const DeclaredDim& dim) {
  if (dim.size) return Cat(*dim.size);
  return dim.name.empty() ? "?" : dim.name;
}

std::string TypeText(const Declaration& declared) {
  std::string text = ElementText(declared);
  if (declared.dims) text += Cat("[", Join(*declared.dims, ", ", DimText), "]");
  const auto container = [](Data::Kind kind) {
    return kind == Data::kSequence ? "sequence of " : "optional ";
  };
  return Join(declared.containers, "", container) + text;
}

std::vector<OutlineTensor> Typed(const std::vector<Declaration>& declarations) {
  std::vector<OutlineTensor> tensors;
  tensors.reserve(declarations.size());
  for (const Declaration& declared : declarations) tensors.push_back({declared.name, TypeText(declared)});
  return tensors;
}

}  // namespace

Outline ReadOutline(const std::filesystem::path& file) {
  const SourceGraph graph = ReadSignature(file);
  return {Typed(graph.inputs), Typed(graph.outputs)};
}

std::vector<OutlineTensor> ComputedTensors(const std::filesystem::path& file,
                                           const std::vector<std::string>& outputs) {
  Source source = ReadSource(file);
  if (!outputs.empty()) source.graph.outputs.clear();
  for (const std::string& name : outputs) source.graph.outputs.push_back({.name = name});
  Arrange(source);
  const SourceGraph& graph = source.graph;
  std::set<std::string> varying;
  std::set<std::string> used;
  for (const Declaration& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) varying.insert(input.name);
  }
  for (const Declaration& output : graph.outputs) used.insert(output.name);
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& name : node.Uses()) used.insert(name);
  }

  std::vector<OutlineTensor> tensors;
  for (const SourceNode& node : graph.nodes) {
    if (std::ranges::none_of(node.Uses(), [&](const std::string& name) { return varying.contains(name); }))
      continue;
    for (const std::string& name : node.outputs) {
      if (name.empty() || !used.contains(name)) continue;
      varying.insert(name);
      tensors.push_back({name, Cat(node.QualifiedType(), " '", node.name, "'")});
    }
  }
  return tensors;
}

}  // namespace onnxcc
