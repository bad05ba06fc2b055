// Follows the input forwards, and keeps for each tensor the indices of the input as formulas of that tensor's
// axes. At the first product, an axis of the input has weights of its own if the weights use every axis that
// its index uses. In `x[c, y + t] * w[o, c, t]` that holds for the first index, but not for the second, which
// uses `y`.
#include "analysis/input_axes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// For each tensor that follows from the input: which element of the input lies behind each of its positions.
using Sources = absl::flat_hash_map<Value, Indices>;

Indices Substituted(Indices indices, const Indices& from, const Indices& to) {
  for (Expr& index : indices) index = Substitute(index, from, to);
  return indices;
}

// The element of the input behind `formula`. Of several loads, the one that covers the most of the input
// counts, since a normalisation also loads its mean.
std::optional<Indices> SourceIn(const Expr& formula, const Sources& sources) {
  const auto varying = [](const Indices& indices) {
    return std::ranges::count_if(indices, [](const Expr& index) { return index.Contains(Op::kAxis); });
  };
  std::optional<Indices> best;
  for (const Expr& load : Collect(formula, Op::kLoad)) {
    const auto found = sources.find(load.tensor());
    if (found == sources.end()) continue;
    const Indices own = Substituted(found->second, Axes(load.tensor().shape()), load.operands());
    if (!best || varying(own) > varying(*best)) best = own;
  }
  return best;
}

// Nothing, unless the node is a product of which just one factor follows from the input.
std::optional<std::vector<bool>> OfProduct(const Node& node, const Sources& sources) {
  const std::optional<Factors> factors = FactorsOf(*node.As<ComputeOp>());
  if (!factors) return std::nullopt;
  const std::optional<Indices> first = SourceIn(factors->data, sources);
  const std::optional<Indices> second = SourceIn(factors->weight, sources);
  if (first.has_value() == second.has_value()) return std::nullopt;
  const Expr& weight = first ? factors->weight : factors->data;
  std::vector<bool> own;
  for (const Expr& index : first ? *first : *second) {
    const Indices used = AxesUsed(index, AllAxes(node));
    own.push_back(!used.empty() && AxesUsed(weight, used) == used);
  }
  return own;
}

}  // namespace

std::optional<std::vector<bool>> AxesWithOwnWeights(const Graph& graph, Value input) {
  Sources sources = {{input, Axes(input.shape())}};
  for (const auto& node : graph.nodes) {
    std::optional<Indices> source;
    if (const auto* op = node->As<ComputeOp>()) {
      if (auto own = OfProduct(*node, sources)) return own;
      source = SourceIn(op->term.defined() ? op->term : op->result, sources);
      if (source) source = Substituted(*source, WindowAxes(*node), Indices(op->window.size(), 0));
    } else if (IsView(*node) && sources.contains(node->inputs[0])) {
      const Shape& before = node->inputs[0].shape();
      const Indices axes = Axes(node->value().shape());
      source = Substituted(sources.at(node->inputs[0]), Axes(before),
                           node->As<ReshapeOp>() ? Reindex(axes, node->value().shape(), before) : axes);
    }
    if (source) sources.emplace(node->value(), *std::move(source));
  }
  return std::nullopt;
}

bool ArrivesByRows(const Graph& graph) {
  return std::ranges::any_of(graph.parameters, [](Value parameter) { return RowsPerRead(parameter) > 0; });
}

}  // namespace onnxcc
