#include "plan/reduction_axes.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"

namespace onnxcc {
namespace {

Exprs DataPositions(const Expr& term) {
  Exprs positions;
  for (const Expr& load : Collect(term, Op::kLoad)) {
    if (!IsFixed(load.tensor())) positions.push_back(PositionOf(load));
  }
  return positions;
}

}  // namespace

ComputeOp WithOrderedWindow(ComputeOp op, int rank) {
  Indices window = AxesUsed(op.term, Axes(op.window, rank));
  // An axis that the term does not use still repeats it.
  for (const Expr& axis : Axes(op.window, rank)) {
    if (axis.Is(Op::kAxis) && !std::ranges::count(window, axis)) window.push_back(axis);
  }
  for (int k = 0, spare = kSpareAxes; k < std::ssize(window);) {
    const int64_t factor = SplitFactor(DataPositions(op.term), window[k]);
    if (factor == 1) {
      ++k;
      continue;
    }
    const Expr outer = Axis(spare++, window[k].operand(0) / factor);
    const Expr inner = Axis(spare++, factor);
    op.term = Substitute(op.term, {window[k]}, {outer * factor + inner});
    window = Inserted(With(window, k, inner), k, outer);
  }
  // The axis with the longest stride goes outermost. One without a constant stride counts as the longest.
  if (const Exprs positions = DataPositions(op.term); !positions.empty()) {
    std::ranges::stable_sort(window, std::greater(), [&](const Expr& axis) {
      return std::abs(Coefficient(positions[0], axis).value_or(kIndexLimit).range().max);
    });
  }
  op.window = ExtentsOf(window);
  op.term = Substitute(op.term, window, Axes(op.window, rank));
  return op;
}

std::pair<Shape, ComputeOp> WithWideColumns(Shape shape, ComputeOp op, int lanes) {
  const Indices axes = Axes(shape);
  const auto factors = FactorsOf(op);
  if (!factors || !IsFixedFormula(factors->weight) || axes.size() < 2) return {shape, op};
  const Indices last = Part(axes, std::ssize(axes) - 2);
  const Expr width = shape.back();
  if (AxesUsed(factors->weight, last) != last || !AxesUsed(factors->data, last).empty() || width % lanes == 0)
    return {shape, op};
  Shape joined = With(Without(shape, std::ssize(shape) - 1), std::ssize(shape) - 2, Product(ExtentsOf(last)));
  const Expr column = Axes(joined).back();
  ComputeOp wide = MapFormula(op, [&](const Expr& e) {
    return Substitute(e, Joined(last, Axes(op.window, shape.size())),
                      Joined({column / width, column % width}, Axes(op.window, joined.size())));
  });
  // What the epilogue reads must stay affine, so it needs tables along the joined axis.
  for (const Expr& load : Collect(wide.result, Op::kLoad)) {
    if (Divisions({PositionOf(load)}).empty()) continue;
    if (!IsFixedFormula(load)) return {shape, op};
    wide.result = Substitute(wide.result, {load}, {Tabulate(load, AxesUsed(load, Axes(joined)))});
  }
  return {joined, wide};
}

}  // namespace onnxcc
