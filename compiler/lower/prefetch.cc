// Hardware prefetchers follow a few long runs of memory, but not the many short ones that a window reads of
// an image with separate planes. There each band of rows asks for what the next row of the image needs.
//
// Nor do they run ahead while a block of weights is read again and again, so the first band to read the next
// block would wait for all of it. Instead each band asks for its share of that block, a little at each step.
#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "lower/tile.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kLongRunBytes = 512;
constexpr int64_t kFewRuns = 4;
// A tensor smaller than this part of the second cache is likely to be in it.
constexpr int64_t kCachedShare = 4;
// With more bands than this, the wait of the first does not show.
constexpr int64_t kMostSharingBands = 40;

Statement Hint(const Expr& pointer, const Expr& byte) {
  return {Statement::kDo, {Runtime("prefetch", DType::kBool, 1, {pointer, byte})}};
}

Statements Prefetch(KernelContext& context, const TiledNest& nest, const Expr& element, const Expr& first_row,
                    int rows) {
  const int64_t size = Bits(element.dtype()) / 8;
  const Expr& position = element.operand(1);
  const auto stride = [&](const Expr& axis) {
    return size * Coefficient(position, axis).value_or(0).AsInt().value_or(0);
  };
  Indices outer = nest.axes;
  std::erase_if(outer, [&](const Expr& axis) { return axis == nest.row || axis == nest.column; });
  const int64_t lead = outer.empty() ? 0 : stride(outer.back());
  Indices axes = AxesUsed(position, Joined(nest.window, {nest.row, nest.column}));
  const bool regular = StaticDims(ExtentsOf(nest.window)) && !Uses(position, nest.column) &&
                       std::ranges::all_of(axes, [&](const Expr& axis) { return stride(axis) > 0; });
  if (lead <= 0 || !regular || position.range().max < context.target().l2_bytes / kCachedShare / size)
    return {};

  std::ranges::stable_sort(axes, {}, stride);
  int64_t run_bytes = size;
  int64_t runs = 1;
  Indices loops;
  Exprs starts;
  for (const Expr& axis : axes) {
    const int64_t extent = axis == nest.row ? rows : axis.operand(0).payload();
    starts.push_back(axis == nest.row ? first_row : 0);
    if (stride(axis) <= run_bytes + kCacheLineBytes) {
      run_bytes += stride(axis) * (extent - 1);
      continue;
    }
    // Of the rows of a window, the next one has only the last few anew.
    const int64_t fresh =
        axis != nest.row && lead % stride(axis) == 0 ? std::min(extent, lead / stride(axis)) : extent;
    loops.push_back(context.NewAxis(fresh));
    starts.back() = starts.back() + (extent - fresh) + loops.back();
    runs *= extent;
  }
  if (runs <= kFewRuns || run_bytes >= kLongRunBytes) return {};
  const Expr line = context.NewAxis(CeilDiv(run_bytes, kCacheLineBytes));
  const Expr byte = Substitute(position, axes, starts) * size + line * kCacheLineBytes + lead;
  Statements out = {Hint(element.operand(0), byte)};
  for (const Expr& loop : Inserted(loops, 0, line)) out = For(loop, std::move(out));
  return out;
}

}  // namespace

Statements PrefetchBand(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows) {
  Statements out;
  if (context.target().l2_bytes == 0 || context.compact()) return out;
  for (const Expr& element : Collect(nest.term, Op::kElement)) {
    if (Bits(element.dtype()) >= 8 && !element.operand(1).Contains(Op::kElement))
      Append(out, Prefetch(context, nest, element, first_row, rows));
  }
  return out;
}

Statements PrefetchWeights(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                           const Expr& first_step, int64_t steps) {
  const Target& target = context.target();
  const Exprs shared = SharedByRows(nest);
  if (target.l2_bytes == 0 || context.compact() || nest.window.size() != 1 || shared.size() != 1) return {};
  const Expr& pointer = shared[0].operand(0);
  const Expr& position = shared[0].operand(1);
  const Expr& tap = nest.window[0];
  const int64_t size = Bits(pointer.dtype()) / 8;
  const int64_t width = Coefficient(position, tap).value_or(0).AsInt().value_or(0);
  if (width <= 0 || width > nest.tiling.width() || position.Contains(Op::kElement) ||
      pointer.payload() * size < target.l2_bytes / kCachedShare) {
    return {};
  }

  // Outwards from the rows, to the loop that moves on to the next block.
  Indices loops = nest.axes;
  std::erase_if(loops, [&](const Expr& axis) { return axis == nest.row || axis == nest.column; });
  if (nest.tiling.columns_outer) loops = Inserted(loops, 0, nest.column);
  Expr band = tile.first_row() / nest.tiling.rows;
  int64_t bands = CeilDiv(nest.row.range().max + 1, nest.tiling.rows);
  for (; !loops.empty() && !Uses(position, loops.back()); loops.pop_back()) {
    band = band + loops.back() * bands;
    bands *= loops.back().range().max + 1;
  }
  if (loops.empty() || bands < 2 || bands > kMostSharingBands) return {};

  const Expr column = tile.columns()[0].position - tile.columns()[0].lane;
  const Expr panel = nest.tiling.columns_outer ? 0 : column / width;
  const int64_t panels = nest.tiling.columns_outer ? 1 : CeilDiv(nest.column.range().max + 1, width);
  const Expr next =
      Substitute(position, {loops.back()}, {loops.back() + (loops.back() == nest.column ? width : 1)});
  const Expr block = Substitute(next, {nest.column, tap}, {column - panel * width, 0});
  const int64_t share = CeilDiv(width * size, bands);
  const Expr byte = block * size + ((band * panels + panel) * tap.operand(0) + first_step) * share;
  Statements out;
  for (int64_t done = 0; done < steps * share; done += kCacheLineBytes)
    out.push_back(Hint(pointer, byte + done));
  return out;
}

}  // namespace onnxcc
