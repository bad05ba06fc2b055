// A map that reads an operand across the order in which it writes would touch a new cache line for every
// element. So it goes tile by tile along the two axes that are adjacent in memory, one in the operand and one
// in the result. Vectors transpose the operand's tile: straight into the result if the map only copies, or
// else into an array on the stack, from which an ordinary map reads it.
//
//   out[i][j] = f(x[j][i])    becomes    for each tile: t = transposed tile of x
//                                                       out[i][j] = f(t[i][j])
#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/loops.h"
#include "lower/tile_loops.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The sides of a tile that is copied, and of one that takes room on the stack.
constexpr int64_t kCopiedSide = 64;
constexpr int64_t kStagedSide = 32;
constexpr size_t kMostStagedOperands = 3;

// An element that is adjacent along `across`, and far apart along the innermost axis.
struct Crossing {
  Expr element;
  Expr across;
  Expr stride;  // Its step along the innermost axis.
};

std::vector<Crossing> CrossingsOf(const Nest& nest, const Target& target) {
  const Expr& along = nest.axes.back();
  Exprs guarded;
  for (const Expr& load : Collect(nest.result, Op::kGuarded)) guarded.push_back(load.operand(1));
  std::vector<Crossing> found;
  for (const Expr& element : Collect(nest.result, Op::kElement)) {
    const Expr& position = element.operand(1);
    const std::optional<Expr> stride = Coefficient(position, along);
    const auto across = std::ranges::find_if(
        nest.axes, [&](const Expr& axis) { return Coefficient(position, axis) == Expr(1); });
    const bool far =
        stride && *stride != 0 && *stride != 1 && !IsPermutedStride(stride, element.dtype(), target);
    if (far && across != nest.axes.end() && Bits(element.dtype()) >= 8 && !position.Contains(Op::kElement) &&
        std::ranges::count(guarded, element) == 0) {
      found.push_back({element, *across, *stride});
    }
  }
  return found;
}

// The widest vectors that transpose elements of `type` in a tile of this size, or 1 for none.
int LanesToTranspose(const Target& target, DType type, const Shape& tile) {
  if (!target.HasShuffles() || Bits(type) > 32) return 1;
  const int64_t side = std::max<int64_t>(std::ranges::min(Capacities(tile)), 1);
  return std::ranges::find_if(target.units, [&](const VectorUnit& unit) { return unit.lanes <= side; })
      ->lanes;
}

// One tile. The axes of the nest are `crossing.across` and the innermost, or the constant 0 for either.
Statements LowerTile(KernelContext& context, Nest tile, const Crossing& crossing) {
  const DType type = crossing.element.dtype();
  const Shape sides = ExtentsOf(tile.axes);
  const int lanes = LanesToTranspose(context.target(), type, sides);
  if (lanes == 1) return LowerMap(context, std::move(tile));
  const auto transpose = [&](const Expr& to) {
    const auto start = [&](const Expr& e) {
      return Address(e.operand(0), Substitute(e.operand(1), tile.axes, {0, 0}));
    };
    const Exprs arguments = {start(to),
                             *Coefficient(to.operand(1), tile.axes[0]),
                             start(crossing.element),
                             crossing.stride,
                             sides[1],
                             sides[0]};
    return RuntimeCall(Cat("i32x", lanes, "_transpose_", Bits(type)), arguments);
  };
  if (tile.result == crossing.element) return {transpose(tile.store)};
  const Shape room = ToShape(Capacities(sides));
  const Expr array = Pointer(context.NewName("tile"), type, MostElements(room));
  // Through a pointer of unknown size, no vector reads what a partial tile leaves uninitialised.
  const Expr pointer = Pointer(context.NewName("transposed"), type);
  const Expr staged = Element(pointer, Flatten(tile.axes, room));
  Statements out = {
      {Statement::kArray, {array}}, {Statement::kDefine, {pointer, Address(array, 0)}}, transpose(staged)};
  tile.Replace({crossing.element}, {staged});
  Append(out, LowerMap(context, std::move(tile)));
  return out;
}

}  // namespace

std::optional<Statements> LowerTransposingMap(KernelContext& context, Nest nest) {
  const Target& target = context.target();
  if (!target.HasL2Cache() || context.compact() || Bits(nest.store.dtype()) < 8) return std::nullopt;
  const auto has_cases = [&](const Expr& axis) { return CasesAlong(nest.result, axis) > 1; };
  if (std::ranges::any_of(nest.axes, has_cases)) return std::nullopt;
  MergeAxes(context, nest, nest.axes);
  if (nest.axes.size() < 2 || Coefficient(nest.store.operand(1), nest.axes.back()) != Expr(1))
    return std::nullopt;
  const std::vector<Crossing> crossings = CrossingsOf(nest, target);
  if (crossings.empty() || crossings.size() > kMostStagedOperands) return std::nullopt;
  const Crossing& crossing = crossings[0];
  const Indices plane = {crossing.across, nest.axes.back()};
  if (!Coefficient(nest.store.operand(1), plane[0]) || !AxesUsed(crossing.stride, plane).empty())
    return std::nullopt;
  const bool vectors = LanesToTranspose(target, crossing.element.dtype(), ExtentsOf(plane)) > 1;
  const int64_t side = vectors && nest.result == crossing.element ? kCopiedSide : kStagedSide;
  // Scalar code gains only where the lines that a row of the result reads would not stay in the cache.
  if (!vectors && plane[1].range().max < side) return std::nullopt;

  const auto lower_tile = [&](const Indices& starts, const Shape& sides) {
    Nest tile = nest;
    tile.axes = {context.NewAxis(sides[0]), context.NewAxis(sides[1])};
    const Indices positions = {starts[0] + tile.axes[0], starts[1] + tile.axes[1]};
    tile.Replace(plane, positions);
    return LowerTile(context, tile,
                     {Substitute(crossing.element, plane, positions), tile.axes[0], crossing.stride});
  };
  Statements out = ForTiles(context, plane[0], side, side, [&](const Expr& row, const Expr& rows) {
    return ForTiles(context, plane[1], side, side, [&](const Expr& column, const Expr& columns) {
      return lower_tile({row, column}, {rows, columns});
    });
  });
  for (size_t k = nest.axes.size() - 1; k-- > 0;) {
    const Expr& axis = nest.axes[k];
    if (axis != plane[0]) out = ForShare(context, axis, std::move(out));
  }
  return out;
}

}  // namespace onnxcc
