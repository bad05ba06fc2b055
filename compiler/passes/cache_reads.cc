// Exporters scale the keys before their product with the queries, after they have repeated them for each head
// of a group. That would copy the whole cache for every token. The factor moves behind the sum instead, and
// the product reads the cache where it lies:
//
//   %k = %cache[i0 / 3, i1, i2] * 0.35
//   %s = reduce sum %q[...] * %k[i0, i2, i3]
//
// becomes
//
//   %s = reduce sum %q[...] * %cache[i0 / 3, i2, i3] then acc * 0.35
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

std::optional<Values> WithFactorsBehindSum(const Node& node, const Node&) {
  const auto* op = node.As<ComputeOp>();
  if (op == nullptr || !FactorsOf(*op) || op->term.dtype() != DType::kF32) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const Expr& load = op->term.operand(side);
    if (!ElementwiseFormulaBehind(load)) continue;
    const Expr scaled = ElementOf(*load.tensor().node, load.operands());
    if (!scaled.Is(Op::kMul) || !scaled.operand(1).Is(Op::kConst)) continue;
    const Expr& element = scaled.operand(0);
    if (!element.Is(Op::kLoad) || !IsAppend(*element.tensor().node)) continue;
    ComputeOp direct = *op;
    direct.term = WithOperands(op->term, With(op->term.operands(), static_cast<int64_t>(side), element));
    const Expr sum = Accumulator(DType::kF32);
    direct.result = Substitute(op->result, {sum}, {sum * scaled.operand(1)});
    return Values{Compute(node.value().shape(), direct)};
  }
  return std::nullopt;
}

}  // namespace

Graph ReadCachesInPlace(const Graph& graph) { return Rewrite(graph, WithFactorsBehindSum); }

}  // namespace onnxcc
