#include "plan/map_operands.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "plan/relayout.h"

namespace onnxcc {
namespace {

// Spreads each small operand that is indexed by a quotient of the last axis over all of that axis.
ComputeOp WithSpreadOperands(const Shape& shape, ComputeOp op) {
  constexpr int64_t kLeastReuse = 16;
  const Indices axes = Axes(shape);
  for (const Expr& load : Collect(op.result, Op::kLoad)) {
    const Indices used = AxesUsed(load, axes);
    const auto divides_last = [&](const Expr& division) { return Uses(division, axes.back()); };
    if (Proven(Product(ExtentsOf(used)) * kLeastReuse <= Product(shape)) &&
        std::ranges::any_of(Divisions(load.operands()), divides_last))
      op.result = Substitute(op.result, {load}, {Tabulate(load, used)});
  }
  return op;
}

// Copies each operand that is read at positions from the data, so that the last axis is innermost in it.
// Lowering transposes the other operands of a map itself, a tile at a time.
ComputeOp WithSampledOperandsRelaid(const Shape& shape, ComputeOp op, const Target& target) {
  const Exprs loads = Collect(op.result, Op::kLoad);
  for (const Expr& load : loads) {
    const int64_t reads = MostElements(shape) * std::ranges::count(loads, load.tensor(), &Expr::tensor);
    if (!shape.empty() && PositionOf(load).Contains(Op::kLoad) &&
        IsWorthRelayout(load, Axes(shape).back(), reads, target))
      op.result = Substitute(op.result, {load}, {FromRelayout(load, Axes(shape).back())});
  }
  return op;
}

}  // namespace

std::optional<Values> WithOperandsForVectors(const Node& map, const Target& target,
                                             const TilingLimits& limits) {
  if (!target.HasVectors()) return std::nullopt;
  const Shape& shape = map.value().shape();
  ComputeOp op = WithSpreadOperands(shape, *map.As<ComputeOp>());
  if (limits.may_spend_memory) op = WithSampledOperandsRelaid(shape, op, target);
  if (op.result == map.As<ComputeOp>()->result) return std::nullopt;
  return Values{Compute(shape, op)};
}

}  // namespace onnxcc
