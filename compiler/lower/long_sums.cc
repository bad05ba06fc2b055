// A float accumulator that has grown large rounds away part of each new term, and where the terms are alike
// those errors add up: a million equal terms drift by 1%. So a long sum is cut into blocks, each of which is
// summed from zero and then added to the total.
//
//   for k < 1048576: acc += x[k]    becomes    for b < 1024: part = 0
//                                                            for k < 1024: part += x[b * 1024 + k]
//                                                            acc += part
//
// A block that is still long is cut again, so the error grows with the logarithm of the length.
#include <algorithm>

#include "analysis/formula.h"
#include "lower/window.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Up to this many additions drift by less than a part in ten thousand.
constexpr int64_t kLongestPlainSum = 4096;
// The additions that one accumulator takes in a block, and the most blocks that are added in one loop.
constexpr int64_t kBlockSteps = 1024;

// How many positions along `axis` one step of a tile takes.
int64_t PositionsPerStep(const TiledNest& nest, const Expr& axis) {
  return axis == nest.column ? nest.tiling.width() : 1;
}

int64_t StepsAlong(const TiledNest& nest, const Indices& axes) {
  int64_t steps = 1;
  for (const Expr& axis : axes) steps *= CeilDiv(axis.range().max + 1, PositionsPerStep(nest, axis));
  return steps;
}

// The sum over `count` positions of the window's outermost axis, from `start` on.
TiledNest BlockOf(KernelContext& context, TiledNest nest, const Expr& start, const Expr& count) {
  const Expr axis = nest.window.front();
  const Expr within = context.NewAxis(count);
  nest.term = Substitute(nest.term, {axis}, {start + within});
  nest.initial = Identity(nest.reducer, nest.term.dtype());
  nest.window.front() = within;
  if (nest.column == axis) {
    nest.column = within;
  } else if (within.Is(Op::kConst)) {
    nest.window.erase(nest.window.begin());
  }
  return nest;
}

}  // namespace

Statements ReduceLongSum(KernelContext& context, const TiledNest& nest, const Tile& tile) {
  const bool drifts = nest.reducer == Reducer::kSum && nest.term.dtype() == DType::kF32;
  if (!drifts || StepsAlong(nest, nest.window) <= kLongestPlainSum) return ReduceWindow(context, nest, tile);

  const Expr& axis = nest.window.front();
  const int64_t filling = kBlockSteps / StepsAlong(nest, Part(nest.window, 1));
  const int64_t steps = std::max(filling, CeilDiv(StepsAlong(nest, {axis}), kBlockSteps));
  const int64_t block = steps * PositionsPerStep(nest, axis);
  return ForTiles(context, axis, block, block, [&](const Expr& start, const Expr& count) {
    const TiledNest part = BlockOf(context, nest, start, count);
    const Tile partial(context, part, tile.first_row(), tile.rows(), tile.columns());
    Statements out = partial.Start();
    Append(out, ReduceLongSum(context, part, partial));
    Append(out, tile.Add(partial));
    return out;
  });
}

}  // namespace onnxcc
