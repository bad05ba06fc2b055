#include "import/quantization.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "ir/shape.h"
#include "ops/form.h"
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
  const Value value = frame.TensorNamed(name);
  return value.defined() && Product(value.shape()) == 1 ? TryKnownTensor(value) : std::nullopt;
}

// Reads the scale at input `position`, and the zero point after it.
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

class QuantizationFinder {
 public:
  QuantizationFinder(const SourceGraph& graph, const Frame& frame) : graph_(graph), frame_(frame) {
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      const SourceNode& node = graph.nodes[position];
      for (size_t k = 0; k < node.inputs.size(); ++k) uses_[node.inputs[k]].push_back({position, k});
      if (!node.outputs.empty()) producers_[node.outputs[0]] = position;
    }
  }

  // Visits the uses of the input and of its copies in the order of the graph.
  std::optional<Quantization> OfInput(const std::string& name) {
    if (graph_.annotations.contains(name)) return Annotated(graph_.annotations.at(name));
    std::set<Use> pending(uses_[name].begin(), uses_[name].end());
    while (!pending.empty()) {
      const auto [position, k] = pending.extract(pending.begin()).value();
      const SourceNode& node = graph_.nodes[position];
      if (IsQuantizedInput(node, k)) return ReadAt(node, k + 1, frame_);
      if (k < MovedInputs(node).size())
        pending.insert(uses_[node.outputs[0]].begin(), uses_[node.outputs[0]].end());
    }
    return std::nullopt;
  }

  // Visits the nodes whose elements reach the output, from the last one backwards.
  std::optional<Quantization> OfOutput(const std::string& name) const {
    if (graph_.annotations.contains(name)) return Annotated(graph_.annotations.at(name));
    std::set<size_t, std::greater<>> pending;
    const auto follow = [&](const std::string& tensor) {
      if (!tensor.empty() && producers_.contains(tensor)) pending.insert(producers_.at(tensor));
    };
    follow(name);
    while (!pending.empty()) {
      const SourceNode& node = graph_.nodes[pending.extract(pending.begin()).value()];
      if (const std::optional<size_t> scale = OutputScale(node)) return ReadAt(node, *scale, frame_);
      std::ranges::for_each(MovedInputs(node), follow);
    }
    return std::nullopt;
  }

 private:
  using Use = std::pair<size_t, size_t>;  // The position of a node, and which of its inputs.

  const SourceGraph& graph_;
  const Frame& frame_;
  std::map<std::string, std::vector<Use>> uses_;
  std::map<std::string, size_t> producers_;  // Only the first output of each node is listed.
};

}  // namespace

void AddPortQuantizations(const SourceGraph& graph, const Frame& frame, Imported& imported) {
  const auto is_integer = [](const Terminal& terminal) {
    return terminal.form->kind == Form::kTensor && IsInteger(terminal.form->dtype);
  };
  if (std::ranges::none_of(imported.inputs, is_integer) && std::ranges::none_of(imported.outputs, is_integer))
    return;
  QuantizationFinder finder(graph, frame);
  for (const Terminal& input : imported.inputs) {
    if (is_integer(input)) imported.model.inputs[input.first_port].quantization = finder.OfInput(input.name);
  }
  for (const Terminal& output : imported.outputs) {
    if (is_integer(output))
      imported.model.outputs[output.first_port].quantization = finder.OfOutput(output.name);
  }
}

}  // namespace onnxcc
