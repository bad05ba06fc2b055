// The loops around the tiles of a reduction. Mostly the bands of rows go outside, so that their data stays in
// the first cache. With Tiling::columns_outer it is a panel of weights that stays:
//
//   for each band of rows:              for each tile of columns:
//     for each tile of columns: tile      for each band of rows: tile
//
// Tiles at the edges of padding are peeled, so that those in the interior test nothing.
#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/prefetch.h"
#include "lower/window.h"

namespace onnxcc {
namespace {

// Decoding the weights once costs about as much as unpacking them for this many rows.
constexpr int kMostRowsUnpackedDirectly = 2;
constexpr int kMostVectorsOfOneRow = 8;

// Whether a vector of columns finds `bias` in one place, or side by side.
bool IsPlainBias(const Expr& bias, const TiledNest& nest) {
  if (!bias.Is(Op::kElement)) return bias.Is(Op::kConst);
  if (nest.tiling.lanes == 1 || nest.column.Is(Op::kConst) || !Uses(bias, nest.column)) return true;
  return Coefficient(bias.operand(1), nest.column) == Expr(1);
}

// Starts the sum from its bias, which saves an addition for each result.
void ChooseInitial(TiledNest& nest) {
  const Expr accumulator = Accumulator(nest.term.dtype());
  nest.initial = Identity(nest.reducer, nest.term.dtype());
  if (nest.reducer != Reducer::kSum || nest.across_window) return;
  for (const Expr& sum : Collect(nest.result, Op::kAdd)) {
    const Expr& bias = sum.operand(1);
    if (sum.operand(0) != accumulator || !IsPlainBias(bias, nest) || Uses(bias, nest.row) ||
        Substitute(nest.result, {sum}, {bias}).Contains(Op::kAccumulator)) {
      continue;
    }
    nest.initial = bias;
    nest.result = Substitute(nest.result, {sum}, {accumulator});
    return;
  }
}

// The axis of the window along which the rows of a tile share loads, or undefined.
Expr SlidingAxis(const Nest& nest, const Tiling& tiling) {
  return tiling.slides ? nest.window.back() : Expr();
}

// One band of rows, of a nest in which all that is known about those rows has been assumed.
struct Band {
  TiledNest nest;
  Expr first_row;
  int rows;
};

class ReductionLowering {
 public:
  ReductionLowering(KernelContext& context, const TiledNest& nest)
      : context_(context),
        edges_(nest.tiling.dot || context.compact() ? Exprs{} : Comparisons({nest.term})) {}

  Statements Lower(const TiledNest& nest) {
    if (nest.tiling.streaming_vectors > 0 && !nest.streams) return WithSingleRowApart(nest);
    if (nest.tiling.decodes_once) return DecodingOnce(nest);
    if (nest.tiling.columns_outer) {
      return ForColumnTiles(nest, [&](const TiledNest& within, const std::vector<Column>& columns) {
        return ForAllBands(within, columns);
      });
    }
    return ForBands(nest, [&](const Band& band) {
      Statements out = PrefetchBand(context_, band.nest, band.first_row, band.rows);
      Append(out, Reduce(band, [&](const ColumnsBody& body) { return ForColumnTiles(band.nest, body); }));
      return out;
    });
  }

 private:
  using ColumnsBody = std::function<Statements(const TiledNest&, const std::vector<Column>&)>;

  static TiledNest Knowing(TiledNest nest, const Exprs& conditions) {
    nest.Assume(conditions);
    return nest;
  }

  // Branches on whether the run has one row, which then gets wide tiles of its own. See plan/streaming.h.
  Statements WithSingleRowApart(const TiledNest& nest) {
    Indices rows = nest.axes;
    std::erase(rows, nest.column);
    TiledNest single = nest;
    single.Replace(rows, Exprs(rows.size(), 0));
    single.initial = AtOrigin(nest.initial, rows);
    single.axes = {nest.column};
    single.row = 0;
    single.streams = true;
    Tiling& tiling = single.tiling;
    tiling.decodes_once = tiling.slides = tiling.columns_outer = false;
    tiling.rows = 1;
    tiling.vectors = tiling.streaming_vectors;
    const Statements one_row = When(context_.InFirstPart(rows), Lower(single));
    const Expr is_single = Eq(Product(ExtentsOf(rows)), 1);
    if (Proven(is_single)) return one_row;
    TiledNest several = nest;
    several.tiling.streaming_vectors = 0;
    return When(is_single, one_row, Lower(several));
  }

  Statements ForAllBands(const TiledNest& nest, const std::vector<Column>& columns) {
    return ForBands(nest, [&](const Band& band) {
      return Reduce(band, [&](const ColumnsBody& body) { return body(band.nest, columns); });
    });
  }

  // The loops along the axes of the weights go outside the decoding, and the others inside. A run with only a
  // few rows takes them one at a time instead, and unpacks in registers.
  Statements DecodingOnce(const TiledNest& nest) {
    const Expr weight = WeightFactor(nest);
    TiledNest inner = nest;
    std::erase_if(inner.axes, [&](const Expr& axis) { return Uses(weight, axis); });
    Statements out = ForColumnTiles(inner, [&](TiledNest within, const std::vector<Column>& columns) {
      Statements body = DecodeWeights(context_, within, columns);
      MergeAxes(context_, within, within.window, {.keep = SlidingAxis(within, within.tiling)});
      Append(body, ForAllBands(within, columns));
      return body;
    });
    for (size_t k = nest.axes.size(); k-- > 0;) {
      const Expr& axis = nest.axes[k];
      if (axis != nest.column && Uses(weight, axis)) out = ForShare(context_, axis, std::move(out));
    }
    const Expr few = Product(ExtentsOf(inner.axes)) <= kMostRowsUnpackedDirectly;
    if (few.AsInt() || VectorObstacle(weight, nest.column, context_.target()).defined()) return out;
    TiledNest direct = nest;
    Tiling& tiling = direct.tiling;
    tiling.decodes_once = tiling.slides = false;
    tiling.rows = 1;
    tiling.vectors = std::clamp(tiling.packed_columns / tiling.lanes, 1, kMostVectorsOfOneRow);
    return When(few, Lower(direct), std::move(out));
  }

  // The tiles along the row axis, inside loops over all other axes but the column.
  Statements ForBands(const TiledNest& nest, const std::function<Statements(const Band&)>& body) {
    Statements out =
        ForPeeledTiles(context_, nest.row, nest.tiling.rows, 1, edges_, [&](const PeeledTile& tile) {
          return body({Knowing(nest, tile.known), tile.start, static_cast<int>(tile.count.payload())});
        });
    for (size_t k = nest.axes.size(); k-- > 0;) {
      const Expr& axis = nest.axes[k];
      if (axis != nest.row && axis != nest.column) out = ForShare(context_, axis, std::move(out));
    }
    return out;
  }

  Statements ForColumnTiles(const TiledNest& nest, const ColumnsBody& body) {
    const Tiling& tiling = nest.tiling;
    if (nest.across_window) return body(nest, Columns(context_, 0, tiling.width(), tiling.lanes));
    return ForPeeledTiles(
        context_, nest.column, tiling.width(), tiling.lanes, edges_, [&](const PeeledTile& tile) {
          return body(Knowing(nest, tile.known), Columns(context_, tile.start, tile.count, tiling.lanes));
        });
  }

  // `for_columns` repeats a body for each tile of the band.
  Statements Reduce(const Band& band, const std::function<Statements(const ColumnsBody&)>& for_columns) {
    const auto for_tiles = [&](const std::function<Statements(const TiledNest&, const Tile&)>& reduce) {
      return for_columns([&](const TiledNest& nest, const std::vector<Column>& columns) {
        const Tile tile(context_, nest, band.first_row, band.rows, columns);
        return tile.Around(reduce(nest, tile));
      });
    };
    if (!band.nest.tiling.dot) {
      return for_tiles([&](const TiledNest& nest, const Tile& tile) {
        return ReduceScaledBlocks(context_, nest, tile, std::bind_front(ReduceLongSum, std::ref(context_)));
      });
    }
    return ReduceWithDot(context_, band.nest, band.first_row, band.rows, [&](const auto& reduce) {
      return for_tiles([&](const TiledNest&, const Tile& tile) { return reduce(tile); });
    });
  }

  KernelContext& context_;
  Exprs edges_;  // The tests for padding that peeling should remove.
};

}  // namespace

Statements LowerReduction(KernelContext& context, Nest nest, Tiling tiling, Expr column, Expr row) {
  const bool across_window = column.Is(Op::kAxis) && std::ranges::count(nest.window, column);
  MergeAxes(context, nest, nest.axes, {.keep = column, .tracked = &row});
  if (!tiling.dot) {
    MergeAxes(context, nest, nest.window,
              {.keep = SlidingAxis(nest, tiling), .tracked = across_window ? &column : nullptr});
  }
  TiledNest tiled{std::move(nest), tiling, column, row, across_window};
  ChooseInitial(tiled);
  return ReductionLowering(context, tiled).Lower(tiled);
}

}  // namespace onnxcc
