#include "import/quantization.h"

#include <map>
#include <set>

#include "ir/shape.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

// Whether the node's output holds elements of its first input, unchanged.
bool OnlyMoves(const SourceNode& node) {
  static const std::set<std::string> kTypes = {"Flatten", "Identity", "MaxPool",   "Reshape",
                                               "Slice",   "Squeeze",  "Transpose", "Unsqueeze"};
  return kTypes.contains(node.QualifiedType()) && !node.inputs.empty() && !node.outputs.empty();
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

}  // namespace

std::optional<Quantization> InputQuantization(const SourceGraph& graph, const Frame& frame,
                                              std::string name) {
  std::set<std::string> copies = {std::move(name)};
  for (const SourceNode& node : graph.nodes) {
    if (node.inputs.empty() || !copies.contains(node.inputs[0])) continue;
    if (OnlyMoves(node)) copies.insert(node.outputs[0]);
    if (node.type == "DequantizeLinear" || OutputScale(node) > 1U) return ReadAt(node, 1, frame);
  }
  return std::nullopt;
}

std::optional<Quantization> OutputQuantization(const SourceGraph& graph, const Frame& frame,
                                               std::string name) {
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const SourceNode& node = graph.nodes[k];
    if (node.outputs.empty() || node.outputs[0] != name) continue;
    if (const std::optional<size_t> scale = OutputScale(node)) return ReadAt(node, *scale, frame);
    if (!OnlyMoves(node)) break;
    name = node.inputs[0];
  }
  return std::nullopt;
}

}  // namespace onnxcc
