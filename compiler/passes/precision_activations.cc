// Stores a tensor between kernels in 16 bits if its producer and all its readers tolerate the rounding. The
// producer narrows its result and each reader widens what it loads, as the example in ir/rewrite.h shows.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/views.h"
#include "ir/rewrite.h"
#include "passes/precision.h"

namespace onnxcc {
namespace {

// These operators magnify a rounding error, or need the range of f32.
constexpr std::array<std::string_view, 25> kSensitive = {"CumSum",
                                                         "DFT",
                                                         "Exp",
                                                         "Gradient",
                                                         "GridSample",
                                                         "GroupNormalization",
                                                         "InstanceNormalization",
                                                         "LRN",
                                                         "LayerNormalization",
                                                         "Log",
                                                         "LogSoftmax",
                                                         "LpNormalization",
                                                         "MeanVarianceNormalization",
                                                         "NegativeLogLikelihoodLoss",
                                                         "Pow",
                                                         "RMSNormalization",
                                                         "Reciprocal",
                                                         "ReduceL2",
                                                         "ReduceLogSumExp",
                                                         "ReduceProd",
                                                         "ReduceSum",
                                                         "ReduceSumSquare",
                                                         "STFT",
                                                         "Softmax",
                                                         "SoftmaxCrossEntropyLoss"};

bool ToleratesRounding(const Node& node, const Precision& precision) {
  const auto sensitive = [](const Origin& origin) { return std::ranges::count(kSensitive, origin.type) > 0; };
  // A rounded value could change an index, a class or a quantised code.
  return (node.As<ComputeOp>() || IsView(node)) && node.value().dtype() == DType::kF32 &&
         !IsNamedIn(precision.exempt, node) && std::ranges::none_of(node.origins, sensitive) &&
         !IsFixed(node.value());
}

// Adds the tensors whose producer and readers all tolerate rounding, and from which no index is computed.
void ChooseActivations(const Graph& graph, const Precision& precision, absl::flat_hash_set<Value>& chosen) {
  for (const auto& node : graph.nodes) {
    if (ToleratesRounding(*node, precision)) {
      if (!node->inputs.empty()) chosen.insert(node->value());
    } else {
      for (const Value input : node->inputs) chosen.erase(input);
    }
    for (const Expr& e : Subexpressions(ExpressionsOf(*node))) {
      if (!e.Is(Op::kCast) || e.dtype() != DType::kIndex) continue;
      for (const Expr& load : Collect(e, Op::kLoad)) chosen.erase(load.tensor());
    }
  }
  for (const Value result : graph.results) chosen.erase(result);
  KeepViewsWhole(graph, chosen);
}

}  // namespace

Graph NarrowActivations(const Graph& graph, const Precision& precision, std::vector<std::string>& notes) {
  if (precision.activations == DType::kF32) return graph;
  absl::flat_hash_set<Value> chosen;
  ForEachGraph(graph, [&](const Graph& region) { ChooseActivations(region, precision, chosen); });
  if (chosen.empty()) notes.emplace_back("--activation-type found no f32 tensor to store in 16 bits");
  absl::flat_hash_map<Value, Value> behind;  // The narrow tensor behind each stand-in.
  const auto look_through = [&](const Expr& e) {
    return MapEachLoad(e, [&](const Expr& load) {
      if (!behind.contains(load.tensor())) return load;
      return Cast(DType::kF32, behind.at(load.tensor())(load.operands()));
    });
  };
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const bool narrows = chosen.contains(original.value());
    Value stored;
    if (const auto* op = node.As<ComputeOp>()) {
      ComputeOp formula = MapFormula(*op, look_through);
      if (!narrows) return Values{Compute(node.value().shape(), formula)};
      formula.result = Cast(precision.activations, formula.result);
      stored = Compute(node.value().shape(), formula);
    } else if (narrows) {
      Values inputs = node.inputs;
      for (Value& input : inputs) input = behind.at(input);
      stored = AddNode(node.kind, inputs, {{precision.activations, node.value().shape()}}).value();
    } else {
      return std::nullopt;
    }
    const Value widened =
        Compute(stored.shape(), [&](const Indices& i) { return Cast(DType::kF32, stored(i)); });
    behind[widened] = stored;
    return Values{widened};
  });
}

}  // namespace onnxcc
