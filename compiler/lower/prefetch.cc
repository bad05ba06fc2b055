#include "lower/prefetch.h"

#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The hardware follows runs of this length, and this many shorter ones at once.
constexpr int64_t kLongRunBytes = 512;
constexpr int64_t kFewRuns = 4;
// With more bands than this, the wait of the first does not show. A bounded size is often far below its
// bound.
constexpr int64_t kMostSharingBands = 40;
constexpr int64_t kMostSharingBandsAtBound = 160;
// In a shorter window a line would not arrive before the epilogue, and the hints would outweigh the work.
constexpr int64_t kLeastStepsBeforeEpilogue = 32;
// Far enough ahead to cover the latency of memory, and near enough that several streams fit the first cache.
constexpr int64_t kStreamLeadBytes = 2048;
constexpr int64_t kLeastEncodedBytesPerStep = 16;

Statement Hint(const Expr& pointer, const Expr& byte) { return RuntimeCall("prefetch", {pointer, byte}); }

Statements Hints(const Expr& pointer, const Expr& first_byte, int64_t bytes) {
  Statements out;
  for (int64_t done = 0; done < bytes; done += kCacheLineBytes)
    out.push_back(Hint(pointer, first_byte + done));
  return out;
}

// The elements in `e` that are to be prefetched, and whose positions do not depend on data.
Exprs PrefetchedElements(const KernelContext& context, const Expr& e) {
  Exprs elements = Collect(e, Op::kElement);
  std::erase_if(elements, [&](const Expr& element) {
    return !context.IsPrefetched(element.operand(0)) || element.operand(1).Contains(Op::kElement);
  });
  return elements;
}

int64_t ElementBytes(const Expr& element) { return Bits(element.dtype()) / 8; }

// The step of an element along `axis`, or 0 if that is no constant.
int64_t StrideBytes(const Expr& element, const Expr& axis) {
  if (!axis.Is(Op::kAxis)) return 0;
  return ElementBytes(element) * ConstantSlope(element.operand(1), axis);
}

// The axes of the result that no tile lies along.
Indices UntiledAxes(const TiledNest& nest) {
  Indices axes = nest.axes;
  std::erase_if(axes, [&](const Expr& axis) { return axis == nest.row || axis == nest.column; });
  return axes;
}

// Which of the tiles of a band this is, and how many go by before the next band.
struct PlaceInBand {
  PlaceInBand(const TiledNest& nest, const Tile& tile)
      : number(nest.tiling.columns_outer ? 0 : tile.first_column() / nest.tiling.width()),
        count(nest.tiling.columns_outer ? 1 : CeilDiv(nest.column.range().max + 1, nest.tiling.width())) {}
  Expr number;
  int64_t count;
};

// Groups what one band reads of `element` into runs of adjacent bytes. If they are many and short, asks for
// the same runs one step further along the next outer loop.
Statements PrefetchPlanes(KernelContext& context, const TiledNest& nest, const Expr& element,
                          const Expr& first_row, int rows) {
  const int64_t size = ElementBytes(element);
  const Expr& position = element.operand(1);
  const auto stride = [&](const Expr& axis) { return StrideBytes(element, axis); };
  const Indices outer = UntiledAxes(nest);
  const int64_t lead = outer.empty() ? 0 : stride(outer.back());
  Indices axes = AxesUsed(position, Joined(nest.window, {nest.row, nest.column}));
  const bool regular = StaticDims(ExtentsOf(nest.window)) && !Uses(position, nest.column) &&
                       std::ranges::all_of(axes, [&](const Expr& axis) { return stride(axis) > 0; });
  if (lead <= 0 || !regular) return {};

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

// The next band's rows are taken as one run, which the steps along the innermost axis of the window divide.
// `element` is the data of this band's first row, in those steps.
Statements PrefetchNextBand(const TiledNest& nest, const Tile& tile, const Expr& element, int64_t row_bytes,
                            const StepRange& steps) {
  const Expr& tap = nest.window.back();
  const int64_t run_bytes = (tap.range().max + 1) * ElementBytes(element);
  const bool rows_adjoin = row_bytes > 0 && row_bytes <= 2 * run_bytes;
  if (StrideBytes(element, tap) != ElementBytes(element) || !rows_adjoin || run_bytes < 2 * kCacheLineBytes)
    return {};
  const PlaceInBand place(nest, tile);
  const int64_t band_bytes = tile.rows() * row_bytes;
  const int64_t share = CeilDiv(band_bytes, place.count * (tap.range().max + 1));
  const Expr next = Substitute(element.operand(1), {tap}, {0}) * ElementBytes(element) + band_bytes;
  return Hints(element.operand(0), next + (place.number * tap.operand(0) + steps.first) * share,
               steps.count * share);
}

// The bands that read one block of weights each ask for their share of the next.
Statements PrefetchNextWeights(const TiledNest& nest, const Tile& tile, const Expr& element,
                               const StepRange& steps) {
  const Expr& position = element.operand(1);
  const Expr& tap = nest.window[0];
  const int64_t step_bytes = StrideBytes(element, tap);
  const int64_t width = step_bytes / ElementBytes(element);
  if (width <= 0 || width > nest.tiling.width()) return {};

  // Outwards from the rows, to the loop that moves on to the next block.
  Indices loops = UntiledAxes(nest);
  if (nest.tiling.columns_outer) loops = Inserted(loops, 0, nest.column);
  Expr band = tile.first_row() / nest.tiling.rows;
  Expr bands = CeilDiv(nest.row.operand(0), nest.tiling.rows);
  for (; !loops.empty() && !Uses(position, loops.back()); loops.pop_back()) {
    band = band + loops.back() * bands;
    bands = bands * loops.back().operand(0);
  }
  const int64_t most_bands = bands.range().max;
  if (loops.empty() || most_bands < 2 ||
      most_bands > (bands.AsInt() ? kMostSharingBands : kMostSharingBandsAtBound))
    return {};

  const PlaceInBand place(nest, tile);
  const Expr next =
      Substitute(position, {loops.back()}, {loops.back() + (loops.back() == nest.column ? width : 1)});
  const Expr block = Substitute(next, {nest.column, tap}, {tile.first_column() - place.number * width, 0});
  // However few bands a run has, a step asks for one line at most.
  const Expr share =
      bands.AsInt() ? CeilDiv(step_bytes, bands) : Min(CeilDiv(step_bytes, Max(bands, 1)), kCacheLineBytes);
  const Expr done = (band * place.count + place.number) * tap.operand(0) + steps.first;
  return Hints(element.operand(0), block * ElementBytes(element) + done * share,
               steps.count * share.range().max);
}

// A panel of `taps` steps of `step_bytes` begins at the byte `start`. While the bands go through the panel
// before it, they ask for it in order, with at most one line in a step.
Statements ShareOfNextPanel(const TiledNest& nest, const Tile& tile, const Expr& pointer, const Expr& start,
                            int64_t step_bytes, int64_t taps, const StepRange& steps) {
  const Expr band = tile.first_row() / nest.tiling.rows;
  const Expr bands = Max(CeilDiv(nest.row.operand(0), nest.tiling.rows), 1);
  const Expr share = Min(CeilDiv(step_bytes, bands), kCacheLineBytes);
  return Hints(pointer, start + (band * taps + steps.first) * share, steps.count * share.range().max);
}

// The bands that read one panel of decoded weights each ask for their share of the next packed panel.
Statements PrefetchNextEncoded(const TiledNest& nest, const Tile& tile, const Expr& element,
                               const StepRange& steps) {
  const int64_t packed = nest.tiling.packed_columns;
  const auto byte_of_panel = [&](const Expr& panel) {
    return Substitute(element.operand(1), {nest.column}, {panel * packed}) * ElementBytes(element);
  };
  const int64_t panel_bytes = (byte_of_panel(1) - byte_of_panel(0)).AsInt().value_or(0);
  const int64_t taps = nest.window[0].range().max + 1;
  // Scales are few, and the hardware finds them.
  if (panel_bytes < taps * kLeastEncodedBytesPerStep) return {};
  const Expr next = byte_of_panel((tile.first_column() + nest.tiling.width() - 1) / packed + 1);
  return ShareOfNextPanel(nest, tile, element.operand(0), next, CeilDiv(panel_bytes, taps), taps, steps);
}

}  // namespace

Statements PrefetchBand(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows) {
  Statements out;
  for (const Expr& element : PrefetchedElements(context, nest.term))
    Append(out, PrefetchPlanes(context, nest, element, first_row, rows));
  return out;
}

Statements PrefetchSteps(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                         const Expr& term, const StepRange& steps) {
  const Exprs shared = SharedByRows(nest);
  if (shared.size() != 1 || !nest.row.Is(Op::kAxis)) return {};
  Statements out;
  for (const Expr& element : nest.window.size() == 1 ? nest.encoded_weights : Exprs()) {
    if (context.IsPrefetched(element.operand(0)) && !element.operand(1).Contains(Op::kElement))
      Append(out, PrefetchNextEncoded(nest, tile, element, steps));
  }
  for (const Expr& element : PrefetchedElements(context, nest.term)) {
    if (element == shared[0]) {
      if (nest.window.size() == 1) Append(out, PrefetchNextWeights(nest, tile, element, steps));
      continue;
    }
    for (const Expr& own : Collect(term, Op::kElement)) {
      if (own.operand(0) == element.operand(0) && !Uses(element, nest.column))
        Append(out, PrefetchNextBand(nest, tile, own, StrideBytes(element, nest.row), steps));
    }
  }
  return out;
}

Statements PrefetchNextPanel(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                             const Expr& weight, int64_t step_bytes, const StepRange& steps) {
  if (nest.tiling.streaming_vectors == 0 || nest.streams || !nest.tiling.columns_outer ||
      !nest.row.Is(Op::kAxis) || !context.IsPrefetched(weight.operand(0))) {
    return {};
  }
  const auto byte_at = [&](const Expr& column) {
    return Substitute(weight.operand(1), {nest.column}, {column}) * ElementBytes(weight);
  };
  const Expr next = byte_at(tile.first_column() + nest.tiling.width());
  const std::optional<int64_t> panel_bytes = (next - byte_at(tile.first_column())).AsInt();
  if (panel_bytes.value_or(0) < step_bytes) return {};
  return ShareOfNextPanel(nest, tile, weight.operand(0), next, step_bytes, *panel_bytes / step_bytes, steps);
}

Statements PrefetchStreams(const TiledNest& nest, const Exprs& elements) {
  if (!nest.streams) return {};
  Statements out;
  struct Request {
    Expr pointer;
    Expr byte;
  };
  std::vector<Request> asked;
  for (const Expr& element : elements) {
    const Expr pointer = element.operand(0);
    const Expr byte = element.operand(1) * ElementBytes(element);
    const auto covers = [&](const Request& earlier) {
      return earlier.pointer == pointer &&
             Proven(byte >= earlier.byte && byte < earlier.byte + kCacheLineBytes);
    };
    if (std::ranges::any_of(asked, covers)) continue;
    asked.push_back({pointer, byte});
    out.push_back(RuntimeCall("prefetch_near", {pointer, byte + kStreamLeadBytes}));
  }
  return out;
}

Statements PrefetchEpilogue(KernelContext& context, const TiledNest& nest, const Tile& tile) {
  if (nest.across_window || MostElements(ExtentsOf(nest.window)) < kLeastStepsBeforeEpilogue) return {};
  Exprs elements = PrefetchedElements(context, nest.result);
  if (!context.overwrites()) elements = Joined(elements, PrefetchedElements(context, nest.store));
  const Expr row = context.NewAxis(tile.rows());
  Statements hints;
  for (const Expr& element : elements) {
    const int64_t size = ElementBytes(element);
    if (StrideBytes(element, nest.column) != size || !Uses(element, nest.row)) continue;
    const Expr first = Substitute(element.operand(1), {nest.row, nest.column},
                                  {tile.first_row() + row, tile.first_column()});
    Append(hints,
           Hints(element.operand(0), first * size, std::ssize(tile.columns()) * nest.tiling.lanes * size));
  }
  return For(row, std::move(hints));
}

}  // namespace onnxcc
