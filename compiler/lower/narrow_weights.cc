// Products with narrow weights. With few rows, the weights are unpacked in registers as they go by, and each
// block is scaled once. With many, each tile of columns first decodes its weights into the scratch, which
// stays in the cache while all the rows pass.
#include "analysis/blocks.h"
#include "analysis/formula.h"
#include "ir/shape.h"
#include "lower/loops.h"
#include "lower/window.h"

namespace onnxcc {
namespace {

// Adds the sums of a block, with their scale, to the totals. It is empty if the scale has no vector form.
Statements AddScaled(const Tile& totals, const Tile& block, const BlockSum& sum) {
  const Expr total = Accumulator(DType::kF32);
  const Expr part = Local("part_sum", sum.term.dtype());
  Statements out;
  for (int row = 0; row < totals.rows(); ++row) {
    for (size_t k = 0; k < totals.columns().size(); ++k) {
      const Column& column = totals.columns()[k];
      Vectorizer vectorize = totals.VectorizerFor(column);
      vectorize.Bind(total, totals.accumulator(row, k));
      vectorize.Bind(part, block.accumulator(row, k));
      const Expr next = vectorize(total + Cast(DType::kF32, part) * totals.At(sum.scale, row, column));
      if (vectorize.failed()) return {};
      out.push_back({Statement::kAssign, {totals.accumulator(row, k), next}});
    }
  }
  return out;
}

}  // namespace

Statements ReduceScaledBlocks(KernelContext& context, const TiledNest& nest, const Tile& tile,
                              const ReduceTile& sum_taps) {
  const std::optional<BlockSum> sum = nest.reducer == Reducer::kSum && !nest.across_window
                                          ? AsBlockSum(nest.term, nest.window)
                                          : std::nullopt;
  if (!sum) return sum_taps(nest, tile);
  TiledNest within = nest;
  within.window = {nest.window.back()};
  within.term = sum->term;
  within.initial = sum->offset;
  const Tile block(context, within, tile.first_row(), tile.rows(), tile.columns());
  Statements scaling = AddScaled(tile, block, *sum);
  if (scaling.empty()) return ReduceWindow(context, nest, tile);
  Statements out = block.Start();
  Append(out, sum_taps(within, block));
  Append(out, std::move(scaling));
  return ForAll(Part(nest.window, 0, std::ssize(nest.window) - 1), std::move(out));
}

Expr WeightFactor(const TiledNest& nest) {
  return nest.term.operand(Uses(nest.term.operand(1), nest.column) ? 1 : 0);
}

Statements DecodeWeights(KernelContext& context, TiledNest& nest, const std::vector<Column>& columns) {
  const Tiling& tiling = nest.tiling;
  const Shape window = ExtentsOf(nest.window);
  const Expr panel = context.Scratch(DType::kF32, Product(window).payload() * tiling.width());
  const Expr weight = WeightFactor(nest);
  const Expr start = Flatten(nest.window, window) * tiling.width();
  const Expr first_column = columns[0].first();
  Statements out;
  for (const Column& column : columns) {
    // Whole vectors are written, so that whole ones can be read.
    const Expr lane = context.NewAxis(tiling.lanes);
    const Expr store = Element(panel, start + (column.first() - first_column) + lane);
    const Expr value = Substitute(weight, {nest.column}, {column.position});
    Vectorizer decode(context, column.lane, tiling.lanes, column.count);
    const Expr vector = decode(value);
    if (decode.failed()) {
      const Expr own = column.lane.Is(Op::kAxis) ? Substitute(value, {column.lane}, {lane}) : value;
      Append(out, For(lane, When(lane < column.count, {{Statement::kAssign, {store, own}}},
                                 {{Statement::kAssign, {store, Const(DType::kF32, 0)}}})));
      continue;
    }
    Vectorizer write(context, lane, tiling.lanes, tiling.lanes);
    write.Bind(Accumulator(DType::kF32), vector);
    out.push_back(write.Store(store, Accumulator(DType::kF32)));
  }
  out = ForAll(nest.window, std::move(out));
  nest.encoded_weights = Collect(AtOrigin(weight, nest.window), Op::kElement);
  nest.term = Substitute(nest.term, {weight}, {Element(panel, start + nest.column - first_column)});
  return out;
}

}  // namespace onnxcc
