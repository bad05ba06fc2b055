// No band of rows can pass through a Reshape or a Concat, and a Concat that is written in place holds all of
// its memory from its first part on. As formulas they may cost a copy, but are stages like any other.
#include <absl/container/flat_hash_set.h>

#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "plan/graph_passes.h"

namespace onnxcc {
namespace {

constexpr size_t kMostParts = 16;

Value SpellConcat(const Node& node, int axis) {
  return Compute(node.value().shape(), [&](const Indices& i) {
    Expr element;
    Expr end = node.value().dim(axis);
    for (size_t k = node.inputs.size(); k-- > 0;) {
      const Value part = node.inputs[k];
      const Expr start = end - part.dim(axis);
      const Expr own = part(With(i, axis, i[axis] - start));
      element = element.defined() ? Select(i[axis] < end, own, element) : own;
      end = start;
    }
    return element;
  });
}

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
      return Values{SpellConcat(node, concat->axis)};
    if (!concat && node.inputs[0].node->As<ComputeOp>() && !results.contains(original.value()))
      return Values{Compute(shape, [&](const Indices& i) { return ElementOf(node, i); })};
    return std::nullopt;
  });
}

}  // namespace onnxcc
