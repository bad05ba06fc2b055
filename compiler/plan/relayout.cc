#include "plan/relayout.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/math.h"

namespace onnxcc {
namespace {

int64_t DimensionAlong(const Expr& load, const Expr& axis) {
  const Exprs& indices = load.operands();
  return std::ranges::find_if(indices, [&](const Expr& index) { return Uses(index, axis); }) -
         indices.begin();
}

}  // namespace

bool IsWorthRelayout(const Expr& load, const Expr& axis, int64_t reads, const Target& target) {
  if (target.shuffles == Shuffles::kNone || !axis.Is(Op::kAxis) || !Uses(load, axis) ||
      IsFixed(load.tensor()) || Bits(load.dtype()) < 8) {
    return false;
  }
  const int64_t dimension = DimensionAlong(load, axis);
  const std::optional<Expr> stride = Coefficient(PositionOf(load), axis);
  const bool alone = Coefficient(load.operand(dimension), axis) == Expr(1) &&
                     stride == Strides(load.tensor().shape())[dimension];
  const double copying = Real(MostElements(load.tensor().shape())) * target.costs.transposed_element;
  return alone && stride != Expr(1) && !IsPermutedStride(stride, load.dtype(), target) &&
         copying < Real(reads) * target.costs.lane / 2;
}

Expr FromRelayout(const Expr& load, const Expr& axis) {
  const Value source = load.tensor();
  Ints order = Iota(0, source.rank());
  const auto moved = order.begin() + DimensionAlong(load, axis);
  std::rotate(moved, moved + 1, order.end());
  const Value copy = Compute(Permuted(source.shape(), order),
                             [&](const Indices& i) { return source(Permuted(i, Inverse(order))); });
  return copy(Permuted(load.operands(), order));
}

}  // namespace onnxcc
