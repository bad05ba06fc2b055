// The loops around the tiles of a reduction.
#include <algorithm>

#include "ir/polynomial.h"
#include "lower/tile.h"

namespace onnxcc {
namespace {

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

class ReductionLowering {
 public:
  ReductionLowering(KernelContext& context, const TiledNest& nest)
      : context_(context),
        nest_(nest),
        edges_(nest.tiling.dot || context.compact() ? Exprs{} : Comparisons({nest.term})) {}

  Statements Lower() {
    if (!nest_.tiling.columns_outer) {
      return ForRows([&](const Expr& first, int rows) {
        Statements out = PrefetchBand(context_, nest_, first, rows);
        Append(out, Band(first, rows, [&](const ColumnsBody& body) { return ForAllColumns(body); }));
        return out;
      });
    }
    return ForAllColumns([&](const std::vector<Column>& columns) {
      return ForRows([&](const Expr& first, int rows) {
        return Band(first, rows, [&](const ColumnsBody& body) { return body(columns); });
      });
    });
  }

 private:
  using ColumnsBody = std::function<Statements(const std::vector<Column>&)>;

  // The tiles along the row axis, inside loops over all other axes but the column.
  Statements ForRows(const std::function<Statements(const Expr& first, int rows)>& body) {
    Statements out = ForTiles(
        context_, nest_.row, nest_.tiling.rows, 1, edges_,
        [&](const Expr& first, const Expr& count) { return body(first, static_cast<int>(count.payload())); });
    for (size_t k = nest_.axes.size(); k-- > 0;) {
      if (nest_.axes[k] != nest_.row && nest_.axes[k] != nest_.column)
        out = For(nest_.axes[k], std::move(out));
    }
    return out;
  }

  Statements ForAllColumns(const ColumnsBody& body) {
    const Tiling& tiling = nest_.tiling;
    if (nest_.across_window) return body(Columns(context_, 0, tiling.width(), tiling.lanes));
    return ForTiles(context_, nest_.column, tiling.width(), tiling.lanes, edges_,
                    [&](const Expr& start, const Expr& count) {
                      return body(Columns(context_, start, count, tiling.lanes));
                    });
  }

  Statements Band(const Expr& first, int rows,
                  const std::function<Statements(const ColumnsBody&)>& for_columns) {
    const ForColumns for_tiles = [&](const std::function<Statements(const Tile&)>& reduce) {
      return for_columns([&](const std::vector<Column>& columns) {
        const Tile tile(context_, nest_, first, rows, columns);
        return tile.Around(reduce(tile));
      });
    };
    if (nest_.tiling.dot) return ReduceWithDot(context_, nest_, first, rows, for_tiles);
    return for_tiles([&](const Tile& tile) { return ReduceInBlocks(context_, nest_, tile); });
  }

  KernelContext& context_;
  const TiledNest& nest_;
  Exprs edges_;
};

}  // namespace

Statements LowerReduction(KernelContext& context, Nest nest, Tiling tiling, Expr column, Expr row) {
  const bool across_window = column.Is(Op::kAxis) && std::ranges::count(nest.window, column);
  MergeAxes(context, nest, nest.axes, column, row);
  if (!tiling.dot) {
    Expr none;
    const Expr sliding = tiling.slides ? nest.window.back() : none;
    MergeAxes(context, nest, nest.window, sliding, across_window ? column : none);
  }
  TiledNest tiled{std::move(nest), tiling, column, row, across_window};
  ChooseInitial(tiled);
  return ReductionLowering(context, tiled).Lower();
}

}  // namespace onnxcc
