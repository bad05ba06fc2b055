// A Concat that is written in place holds all of its memory from its first part on, and no band of rows can
// pass through it. As a formula it costs a copy, but is a stage like any other.
#include "ir/rewrite.h"
#include "passes/formula.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

constexpr size_t kMostParts = 16;

Expr ElementOfPart(Value part, const Indices& indices) {
  return part.node->As<ReshapeOp>() ? ElementOf(*part.node, indices) : part(indices);
}

}  // namespace

Graph SpellOutConcats(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ConcatOp>();
    if (!op || node.inputs.size() > kMostParts || !StaticDims(node.value().shape()) ||
        Bits(node.value().dtype()) < 8 || Product(Part(node.value().shape(), 0, op->axis)) == 1) {
      return std::nullopt;
    }
    return Values{Compute(node.value().shape(), [&](const Indices& i) {
      Expr element;
      Expr end = node.value().dim(op->axis);
      for (auto part = node.inputs.rbegin(); part != node.inputs.rend(); ++part) {
        const Expr start = end - part->dim(op->axis);
        const Expr own = ElementOfPart(*part, With(i, op->axis, i[op->axis] - start));
        element = element.defined() ? Select(i[op->axis] < end, own, element) : own;
        end = start;
      }
      return element;
    })};
  });
}

}  // namespace onnxcc
