// Common subexpression elimination by value numbering. The nodes are visited in order, and each is replaced
// by the first one with the same fields and inputs. Expressions are interned, so comparing formulas is cheap.
// Random operators need no exception: the place where each draws is a part of its formula, so no two are
// equal.
#include <absl/container/flat_hash_map.h>

#include <tuple>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {

Graph EliminateCommonNodes(const Graph& graph) {
  // A region sees no outer node, so the key starts with the graph that holds the node.
  absl::flat_hash_map<const Node*, const Graph*> owner;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) owner[node.get()] = &region;
  });
  using Key = std::tuple<const Graph*, size_t, DType, int, int, Values, Exprs, std::string_view>;
  absl::flat_hash_map<Key, Value> first;
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    int detail = 0;  // What tells nodes of one kind apart, beside their inputs and expressions.
    std::string_view bytes;
    if (const auto* constant = node.As<ConstantOp>()) {
      bytes = constant->tensor.bytes();
    } else if (const auto* compute = node.As<ComputeOp>()) {
      detail = static_cast<int>(compute->reducer);
    } else if (const auto* concat = node.As<ConcatOp>()) {
      detail = concat->axis;
    } else if (!node.As<ReshapeOp>()) {
      return std::nullopt;
    }
    const Value value = node.value();
    Key key{owner.at(&original), node.kind.index(),   value.dtype(), value.rank(), detail,
            node.inputs,         ExpressionsOf(node), bytes};
    return Values{first.emplace(std::move(key), value).first->second};
  });
}

}  // namespace onnxcc
