// Attention over a cache has two best forms. For many queries it pays to copy the keys into panels, and to go
// by blocks of rows. For the one query of a new token that copy would cost more than the product, so the keys
// are read where they lie. This pass gives the planner both cases to decide apart:
//
//   %s: f32[T, N] = reduce sum %q[i0, i2] * %keys[i1, i2]         %y = if T == 1
//   %p: f32[T, N] = softmax of %s                           ->      then the same nodes with one row
//   %y: f32[T, 8] = reduce sum %p[i0, i2] * %values[i2, i1]         else the same nodes
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// Fewer keys stay in the processor's cache, where the copy is cheap.
constexpr int64_t kLeastKeyBytes = 1 << 16;

// The nodes from the scores to the sum over the positions, in order. Only the last is read by others.
struct Attention {
  Expr queries;  // The symbol that counts them.
  std::vector<const Node*> nodes;
};

// The run-time number of queries, if the node multiplies them with keys that were there before the run.
std::optional<Expr> QueriesOf(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  const Shape& shape = node.value().shape();
  if (op == nullptr || !FactorsOf(*op) || shape.size() < 2) return std::nullopt;
  const Indices axes = Axes(shape);
  for (const Expr& key : op->term.operands()) {
    if (!key.Is(Op::kLoad) || IsFixed(key.tensor()) || CapacityBytes(key.tensor()) < kLeastKeyBytes) continue;
    if (!IsAppend(*key.tensor().node) && !key.tensor().node->As<ParameterOp>()) continue;
    // The copy is needed only if the positions are not the keys' innermost axis already.
    if (!Uses(key, axes.back()) || Uses(key.operands().back(), axes.back())) continue;
    for (size_t k = 0; k < axes.size(); ++k) {
      if (shape[k].Is(Op::kSymbol) && shape[k].range().min <= 1 && axes[k].Is(Op::kAxis) &&
          !Uses(key, axes[k]))
        return shape[k];
    }
  }
  return std::nullopt;
}

// From each product of queries and keys, follows the readers for as long as they have an axis over the
// positions. That is an attention if only its last node is read from outside, and has summed that axis away.
void FindAttentions(const Graph& graph, absl::flat_hash_map<const Node*, Attention>& by_last_node) {
  absl::flat_hash_map<const Node*, std::vector<const Node*>> readers;
  absl::flat_hash_map<const Node*, size_t> place;
  for (const auto& node : graph.nodes) {
    place.emplace(node.get(), place.size());
    for (const Value input : node->inputs) readers[input.node].push_back(node.get());
  }
  for (const Value result : graph.results) readers[result.node].push_back(nullptr);

  for (const auto& scores : graph.nodes) {
    const std::optional<Expr> queries = scores->types.size() == 1 ? QueriesOf(*scores) : std::nullopt;
    if (!queries) continue;
    const Expr positions = scores->value().shape().back();
    // Weights would be packed once for each branch.
    const auto spans_positions = [&](const Node* node) {
      const auto* op = node != nullptr ? node->As<ComputeOp>() : nullptr;
      return op != nullptr && WeightBytes(*node) < kLeastKeyBytes &&
             std::ranges::count(Joined(node->value().shape(), op->window), positions) > 0;
    };
    std::vector<const Node*> nodes = {scores.get()};
    std::vector<const Node*> read_by_others;
    for (size_t k = 0; k < nodes.size(); ++k) {
      const std::vector<const Node*>& own = readers[nodes[k]];
      if (!std::ranges::all_of(own, spans_positions)) {
        read_by_others.push_back(nodes[k]);
        continue;
      }
      for (const Node* reader : own) {
        if (!std::ranges::count(nodes, reader)) nodes.push_back(reader);
      }
    }
    std::ranges::sort(nodes, {}, [&](const Node* node) { return place.at(node); });
    const bool sums_positions = !std::ranges::count(nodes.back()->value().shape(), positions);
    if (read_by_others == std::vector{nodes.back()} && sums_positions)
      by_last_node.emplace(nodes.back(), Attention{*queries, nodes});
  }
}

// Copies of the nodes, with `rows` for each dimension that counts the queries. Returns the last.
Value WithRows(const Attention& attention, const Expr& rows) {
  absl::flat_hash_map<Value, Value> copies;
  for (const Node* node : attention.nodes) {
    const OriginScope origins(node->origins);
    Shape shape = node->value().shape();
    std::ranges::replace(shape, attention.queries, rows);
    const auto copied = [&](const Expr& formula) {
      return MapEachLoad(
          Substitute(formula, Axes(node->value().shape()), Axes(shape)), [&](const Expr& load) {
            return copies.contains(load.tensor()) ? copies.at(load.tensor())(load.operands()) : load;
          });
    };
    copies[node->value()] = Compute(shape, MapFormula(*node->As<ComputeOp>(), copied));
  }
  return copies.at(attention.nodes.back()->value());
}

Values Branched(const Attention& attention) {
  const Shape& shape = attention.nodes.back()->value().shape();
  const auto single = [&] {
    const Value row = WithRows(attention, 1);
    return Values{Compute(shape, [&](Indices i) {
      for (size_t k = 0; k < i.size(); ++k) i[k] = shape[k] == attention.queries ? 0 : i[k];
      return row(i);
    })};
  };
  const Value is_single = Compute({}, [&](const Indices&) { return Eq(attention.queries, 1); });
  return If(is_single, single, [&] { return Values{WithRows(attention, attention.queries)}; });
}

}  // namespace

Graph BranchOnSingleQuery(const Graph& graph) {
  absl::flat_hash_map<const Node*, Attention> by_last_node;
  ForEachGraph(graph, [&](const Graph& region) { FindAttentions(region, by_last_node); });
  if (by_last_node.empty()) return graph;
  absl::flat_hash_map<const Node*, const Node*> rewritten;
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    rewritten[&original] = &node;
    if (!by_last_node.contains(&original)) return std::nullopt;
    Attention attention = by_last_node.at(&original);
    for (const Node*& member : attention.nodes) member = rewritten.at(member);
    return Branched(attention);
  });
}

}  // namespace onnxcc
