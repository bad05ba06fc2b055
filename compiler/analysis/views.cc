#include "analysis/views.h"

#include <absl/container/flat_hash_map.h>
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace onnxcc {

// A flood fill along the views, from the tensors that are not chosen.
void KeepViewsWhole(const Graph& graph, absl::flat_hash_set<Value>& chosen) {
  absl::flat_hash_map<Value, Values> neighbors;
  Values dropped;
  for (const auto& node : graph.nodes) {
    for (const Value input : IsView(*node) ? node->inputs : Values{}) {
      for (const auto& [a, b] : {std::pair(input, node->value()), std::pair(node->value(), input)}) {
        neighbors[a].push_back(b);
        if (!chosen.contains(a)) dropped.push_back(a);
      }
    }
  }
  while (!dropped.empty()) {
    const Values next = std::exchange(neighbors[dropped.back()], {});
    dropped.pop_back();
    for (const Value value : next) {
      if (chosen.erase(value) > 0) dropped.push_back(value);
    }
  }
}

Value SpelledOut(const Node& view) {
  return Compute(view.value().shape(), [&](const Indices& i) {
    if (view.As<ReshapeOp>()) return ElementOf(view, i);
    const int axis = view.As<ConcatOp>()->axis;
    Expr element;
    Expr end = view.value().dim(axis);
    for (size_t k = view.inputs.size(); k-- > 0;) {
      const Value part = view.inputs[k];
      const Expr start = end - part.dim(axis);
      const Expr own = part(With(i, axis, i[axis] - start));
      element = element.defined() ? Select(i[axis] < end, own, element) : own;
      end = start;
    }
    return element;
  });
}

}  // namespace onnxcc
