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

constexpr int64_t kLeastRowsSharingPanels = 64;

// The first dimension of the tensor whose index uses `axis`.
int64_t DimensionAlong(const Expr& load, const Expr& axis) {
  const Exprs& indices = load.operands();
  return std::ranges::find_if(indices, [&](const Expr& index) { return Uses(index, axis); }) -
         indices.begin();
}

}  // namespace

bool IsWorthRelayout(const Expr& load, const Expr& axis, int64_t reads, const Target& target) {
  if (!target.HasShuffles() || !axis.Is(Op::kAxis) || !Uses(load, axis) || IsFixed(load.tensor()) ||
      Bits(load.dtype()) < 8) {
    return false;
  }
  const int64_t dimension = DimensionAlong(load, axis);
  const std::optional<Expr> stride = Coefficient(PositionOf(load), axis);
  // The axis must step through that one dimension, and through no other.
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

int64_t ReadsOf(const Node& reduction, const Expr& load) {
  const Exprs loads = Collect(reduction.As<ComputeOp>()->term, Op::kLoad);
  double reads = Real(std::ranges::count(loads, load.tensor(), &Expr::tensor));
  for (const Expr& axis : AxesUsed(load, AllAxes(reduction))) reads *= Real(axis.range().max + 1);
  return static_cast<int64_t>(std::min(reads, Real(kMostMacs)));
}

bool IsWorthPanels(const Node& reduction, const Expr& load, const Tiling& tiling, const Target& target) {
  const Indices outputs = Axes(reduction.value().shape());
  const Indices taps = AxesUsed(load, WindowAxes(reduction));
  if (!target.HasShuffles() || tiling.vector_axis + 1 != std::ssize(outputs) || tiling.row_axis == kNoAxis ||
      taps.size() != 1 || Uses(load, outputs[tiling.row_axis])) {
    return false;
  }
  const int64_t row_bytes =
      ByteSize(load.dtype(), Coefficient(PositionOf(load), taps[0]).value_or(0).range().max);
  // A bounded size is often far below its bound, and then the copy would not pay.
  const int64_t rows = outputs[tiling.row_axis].operand(0).AsInt().value_or(0);
  return row_bytes >= kLeastCrowdedRowBytes && rows >= kLeastRowsSharingPanels &&
         row_bytes * taps[0].range().max > target.l2_bytes / 4;
}

}  // namespace onnxcc
