#include "import/quantization.h"

#include <map>
#include <set>
#include <span>

#include "ir/shape.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

// The inputs whose elements the node's output holds, unchanged.
std::span<const std::string> MovedInputs(const SourceNode& node) {
  static const std::set<std::string> kTypes = {"Flatten", "Gather",  "Identity",  "MaxPool",  "Reshape",
                                               "Slice",   "Squeeze", "Transpose", "Unsqueeze"};
  if (node.inputs.empty() || node.outputs.empty()) return {};
  if (node.QualifiedType() == "Concat") return node.inputs;
  return std::span(node.inputs).first(kTypes.contains(node.QualifiedType()) ? 1 : 0);
}

// The input that holds the scale of a node's output. The zero point follows it.
std::optional<size_t> OutputScale(const SourceNode& node) {
  static const std::map<std::string, size_t> kPositions = {
      {"QuantizeLinear", 1},   {"QLinearConv", 6},        {"QLinearMatMul", 6},
      {"QLinearAdd", 6},       {"QLinearMul", 6},         {"QGemm", 7},
      {"QLinearConcat", 0},    {"QLinearSoftmax", 3},     {"QLinearSigmoid", 3},
      {"QLinearLeakyRelu", 3}, {"QLinearAveragePool", 3}, {"QLinearGlobalAveragePool", 3}};
  const auto found = kPositions.find(node.type);
  return found == kPositions.end() ? std::nullopt : std::optional(found->second);
}

// Whether input `k` holds quantised elements. Its scale and zero point follow it.
bool IsQuantizedInput(const SourceNode& node, size_t k) {
  if (node.type == "QLinearConcat") return k % 3 == 2;
  if (node.type == "DequantizeLinear") return k == 0;
  return k % 3 == 0 && k + 3 <= OutputScale(node).value_or(0);
}

std::optional<Tensor> KnownScalar(const Frame& frame, const std::string& name) {
  const Value value = frame.Find(name).value_or(Datum()).tensor;
  return value.defined() && Product(value.shape()) == 1 ? TryKnownTensor(value) : std::nullopt;
}

std::optional<Quantization> ReadAt(const SourceNode& node, size_t position, const Frame& frame) {
  const auto has = [&](size_t k) { return k < node.inputs.size() && !node.inputs[k].empty(); };
  if (!has(position)) return std::nullopt;
  const std::optional<Tensor> scale = KnownScalar(frame, node.inputs[position]);
  const std::optional<Tensor> zero =
      has(position + 1) ? KnownScalar(frame, node.inputs[position + 1]) : Tensor(DType::kI8, {});
  if (!scale || !zero || !IsFloat(scale->dtype())) return std::nullopt;
  return Quantization{scale->Double(0), zero->Int(0)};
}

std::optional<Quantization> Annotated(const Annotation& annotation) {
  if (annotation.scales.size() != 1) return std::nullopt;
  return Quantization{annotation.scales[0], annotation.zero_points[0]};
}

}  // namespace

std::optional<Quantization> InputQuantization(const SourceGraph& graph, const Frame& frame,
                                              std::string name) {
  if (graph.annotations.contains(name)) return Annotated(graph.annotations.at(name));
  std::set<std::string> copies = {std::move(name)};
  for (const SourceNode& node : graph.nodes) {
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (!copies.contains(node.inputs[k])) continue;
      if (IsQuantizedInput(node, k)) return ReadAt(node, k + 1, frame);
      if (k < MovedInputs(node).size()) copies.insert(node.outputs[0]);
    }
  }
  return std::nullopt;
}

std::optional<Quantization> OutputQuantization(const SourceGraph& graph, const Frame& frame,
                                               std::string name) {
  if (graph.annotations.contains(name)) return Annotated(graph.annotations.at(name));
  std::set<std::string> sources = {std::move(name)};
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const SourceNode& node = graph.nodes[k];
    if (node.outputs.empty() || !sources.contains(node.outputs[0])) continue;
    if (const std::optional<size_t> scale = OutputScale(node)) return ReadAt(node, *scale, frame);
    for (const std::string& input : MovedInputs(node)) sources.insert(input);
  }
  return std::nullopt;
}

}  // namespace onnxcc
