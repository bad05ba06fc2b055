// No band of rows can pass through a Reshape or a Concat, and a Concat that is written in place holds all of
// its memory from its first part on. As formulas they may cost a copy, but are stages like any other:
//
//   concat(%a, %b) along axis 1    becomes    select(i1 < 8, %a[i0, i1], %b[i0, i1 - 8])
#include <absl/container/flat_hash_set.h>

#include "analysis/formula.h"
#include "analysis/views.h"
#include "ir/rewrite.h"
#include "plan/graph_passes.h"

namespace onnxcc {
namespace {

constexpr size_t kMostParts = 16;

// Parts that follow each other in memory are not made at the same time, so no band could take from them all.
bool ShouldSpellConcat(const Node& node) {
  const Shape outer = Part(node.value().shape(), 0, node.As<ConcatOp>()->axis);
  return node.inputs.size() <= kMostParts && Product(outer) != 1;
}

// A reshape of bounded sizes would divide by them.
bool ShouldSpellReshape(const Node& node) {
  return node.As<ReshapeOp>() && node.inputs[0].node->As<ComputeOp>() && StaticDims(node.value().shape()) &&
         StaticDims(node.inputs[0].shape());
}

}  // namespace

Graph SpellOutViews(const Graph& graph) {
  // A reshaped result is better computed in its place.
  absl::flat_hash_set<Value> results;
  ForEachGraph(graph,
               [&](const Graph& region) { results.insert(region.results.begin(), region.results.end()); });
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const bool spells = node.As<ConcatOp>() ? ShouldSpellConcat(node)
                                            : ShouldSpellReshape(node) && !results.contains(original.value());
    if (!spells || Bits(node.value().dtype()) < 8) return std::nullopt;
    return Values{SpelledOut(node)};
  });
}

}  // namespace onnxcc
