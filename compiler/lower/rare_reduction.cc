// A result `select(condition, accumulator, shortcut)` whose condition seldom holds, and is the same over
// blocks of the result, becomes two nests over those blocks:
//
//   for each block: if (!condition) the shortcut, as a map
//   for each block: if (condition) the reduction
//
// Winograd's convolution uses it to recompute the rows of tiles that hold a NaN.
#include <algorithm>

#include "analysis/formula.h"
#include "lower/loops.h"

namespace onnxcc {
namespace {

// The positions along `axis` that share one value of the condition.
int64_t BlockSize(const Expr& condition, const Expr& axis) {
  for (const Expr& quotient : Collect(condition, Op::kDiv)) {
    const bool only_use = !Uses(Substitute(condition, {quotient}, {0}), axis);
    if (quotient.operand(0) == axis && quotient.operand(1).AsInt() && only_use)
      return quotient.operand(1).payload();
  }
  return 1;
}

struct ResultBlock {
  Nest nest;
  Expr condition;

  ResultBlock Narrowed(KernelContext& context, const Expr& axis, const Expr& start, const Expr& count) const {
    ResultBlock block = *this;
    const Expr within = context.NewAxis(count);
    block.nest.Replace({axis}, {start + within});
    std::ranges::replace(block.nest.axes, axis, within);
    block.condition = Substitute(condition, {axis}, {start + within});
    return block;
  }
};

// Blocks at the edges get code of their own, in which their size is a constant.
Statements Shortcuts(KernelContext& context, const ResultBlock& block, const Indices& axes) {
  if (axes.empty()) return When(!block.condition, LowerMap(context, block.nest));
  return ForPeeledTiles(
      context, axes[0], BlockSize(block.condition, axes[0]), 1, {}, [&](const PeeledTile& tile) {
        return Shortcuts(context, block.Narrowed(context, axes[0], tile.start, tile.count), Part(axes, 1));
      });
}

// This seldom runs, so one copy of it serves blocks of every size.
Statements Reductions(KernelContext& context, const ResultBlock& block, const Indices& axes,
                      const Tiling& tiling, const Expr& column) {
  if (axes.empty()) return When(block.condition, LowerReduction(context, block.nest, tiling, column, 0));
  const Expr& axis = axes[0];
  const int64_t size = BlockSize(block.condition, axis);
  const Expr count = CeilDiv(axis.operand(0), size);
  const Expr number = context.NewAxis(count);
  const Expr extent = size == 1 ? 1 : Min(axis.operand(0) - number * size, size);
  const auto [first, end] = ShareOf(context, axis, count);
  return Span(number, first, end,
              Reductions(context, block.Narrowed(context, axis, number * size, extent), Part(axes, 1), tiling,
                         column));
}

}  // namespace

Statements LowerRareReduction(KernelContext& context, Nest nest, const Tiling& tiling, const Expr& column) {
  const Expr condition = RareCondition(nest.result);
  const Indices axes = AxesUsed(condition, nest.axes);
  const Nest shortcut{nest.axes, nest.store, Substitute(nest.result, {condition}, {Bool(false)})};
  Statements out = Proven(condition) ? Statements{} : Shortcuts(context, {shortcut, condition}, axes);
  nest.Assume({condition});
  Append(out, Reductions(context, {std::move(nest), condition}, axes, tiling, column));
  return out;
}

}  // namespace onnxcc
