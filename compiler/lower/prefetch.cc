// Hardware prefetchers follow a few long runs of memory, but not the many short ones that a window reads of
// an image with separate planes. There each band of rows asks for what the next row of the image needs.
#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "lower/tile.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kLongRunBytes = 512;
constexpr int64_t kFewRuns = 4;
// A tensor smaller than this part of the second cache is likely to be in it.
constexpr int64_t kCachedShare = 4;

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
    if (stride(axis) <= run_bytes + kLineBytes) {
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
  const Expr line = context.NewAxis(CeilDiv(run_bytes, kLineBytes));
  const Expr byte = Substitute(position, axes, starts) * size + line * kLineBytes + lead;
  Statements out = {{Statement::kDo, {Runtime("prefetch", DType::kBool, 1, {element.operand(0), byte})}}};
  for (const Expr& loop : Inserted(loops, 0, line)) out = For(loop, std::move(out));
  return out;
}

}  // namespace

Statements PrefetchBand(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows) {
  Statements out;
  if (context.target().l2_bytes == 0 || context.target().compact) return out;
  for (const Expr& element : Collect(nest.term, Op::kElement)) {
    if (Bits(element.dtype()) >= 8 && !element.operand(1).Contains(Op::kElement))
      Append(out, Prefetch(context, nest, element, first_row, rows));
  }
  return out;
}

}  // namespace onnxcc
