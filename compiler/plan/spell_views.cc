// No band of rows can pass through a Reshape or a Concat, and a Concat that is written in place holds all of
// its memory from its first part on. As formulas they may cost a copy, but are stages like any other.
#include <absl/container/flat_hash_set.h>

#include "analysis/formula.h"
#include "analysis/views.h"
#include "ir/rewrite.h"
#include "plan/graph_passes.h"

namespace onnxcc {
namespace {

constexpr size_t kMostParts = 16;

}  // namespace

Graph SpellOutViews(const Graph& graph) {
  // A reshaped result is better computed in its place.
  absl::flat_hash_set<Value> results;
  ForEachGraph(graph,
               [&](const Graph& region) { results.insert(region.results.begin(), region.results.end()); });
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const auto* concat = node.As<ConcatOp>();
    if (!concat && !node.As<ReshapeOp>()) return std::nullopt;
    const Shape& shape = node.value().shape();
    // A reshape of bounded sizes would divide by them.
    const bool fixed = StaticDims(shape) && StaticDims(node.inputs[0].shape());
    if ((!concat && !fixed) || Bits(node.value().dtype()) < 8) return std::nullopt;
    // Parts that follow each other in memory are not made at the same time.
    if (concat && node.inputs.size() <= kMostParts && Product(Part(shape, 0, concat->axis)) != 1)
      return Values{SpelledOut(node)};
    if (!concat && node.inputs[0].node->As<ComputeOp>() && !results.contains(original.value()))
      return Values{SpelledOut(node)};
    return std::nullopt;
  });
}

}  // namespace onnxcc
