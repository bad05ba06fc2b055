// A copy that reads each element at the position where it writes it needs no kernel and no memory:
//
//   %y: f32[6] = %x[i0 / 3, i0 % 3]      becomes      %y: f32[6] = reshape(%x)
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {

Graph FindViews(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (!op || !OnlyCopies(node.value().shape(), *op)) return std::nullopt;
    return Values{Reshape(op->result.tensor(), node.value().shape())};
  });
}

}  // namespace onnxcc
