// One register tile of a reduction: its accumulators, how they start and how they end.
#pragma once

#include <vector>

#include "lower/loops.h"
#include "lower/vectorize.h"

namespace onnxcc {

// Positions along the vector axis that one vector holds.
struct Column {
  Expr position;  // Uses `lane`.
  Expr lane;
  Expr count;
};
std::vector<Column> Columns(KernelContext& context, const Expr& start, const Expr& count, int lanes);

// The nest and the axes along which its tiles lie. Either axis may be the constant 0.
struct TiledNest : Nest {
  Tiling tiling;
  Expr column;
  Expr row;
  bool across_window = false;  // `column` belongs to the window.
  bool streams = false;        // It is the single row of Tiling::streaming_vectors.
  Expr initial;                // What an accumulator starts from: the bias, if that can be added first.
  // Under Tiling::decodes_once, the elements from which the weights were decoded, at the first tap.
  Exprs encoded_weights;
};

// The loads of the term that differ by column and serve all rows of a tile: the weights, mostly.
Exprs SharedByRows(const TiledNest& nest);

class Tile {
 public:
  Tile(KernelContext& context, const TiledNest& nest, Expr first_row, int rows, std::vector<Column> columns);

  const Expr& first_row() const { return first_row_; }
  Expr first_column() const { return columns_[0].position - columns_[0].lane; }
  int rows() const { return rows_; }
  const std::vector<Column>& columns() const { return columns_; }
  const Expr& accumulator(int row, size_t column) const {
    return accumulators_[row * columns_.size() + column];
  }

  // `e` at one row, or at one row and column.
  Expr AtRow(const Expr& e, int row) const { return Substitute(e, {nest_.row}, {first_row_ + row}); }
  Expr At(const Expr& e, int row, const Column& column) const;
  Vectorizer VectorizerFor(const Column& column) const {
    return {context_, column.lane, nest_.tiling.lanes, column.count};
  }

  // Declares the accumulators, with their initial values.
  Statements Start() const;
  // Combines the accumulators of another tile of the same size into these.
  Statements Add(const Tile& partial) const;
  // Starts the accumulators, runs `reduction`, applies the epilogue and stores.
  Statements Around(Statements reduction) const;

 private:
  Expr Combined(const Expr& a, const Expr& b) const;
  Statements FinishInRegisters() const;
  Statements FinishThroughMemory() const;
  Statements FinishAcrossLanes() const;

  KernelContext& context_;
  const TiledNest& nest_;
  Expr first_row_;
  int rows_;
  std::vector<Column> columns_;
  Exprs accumulators_;
};

// Decodes the weights of some columns into the scratch, and makes `nest` read them there.
Statements DecodeWeights(KernelContext& context, TiledNest& nest, const std::vector<Column>& columns);

// Hints for the cache, to stand before a band of rows.
Statements PrefetchBand(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows);

// The same before `steps` steps along the innermost axis of the window. `term` is the first row's, with the
// positions along the outer axes filled in.
Statements PrefetchSteps(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                         const Expr& term, const Expr& first_step, int64_t steps);
// Asks, for each of these elements of streamed weights, for the line that its stream reaches a little later.
// Neighbours in the list may share a line.
Statements PrefetchStreams(const TiledNest& nest, const Exprs& elements);
// The same for a dot loop over streamed weights. `weight` is a column's first, and a step takes `step_bytes`.
Statements PrefetchNextPanel(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                             const Expr& weight, int64_t step_bytes, const Expr& first_step, int64_t steps);
// Hints before a tile, for its epilogue.
Statements PrefetchEpilogue(KernelContext& context, const TiledNest& nest, const Tile& tile);

// The loops over the window, for any term.
Statements ReduceWindow(KernelContext& context, const TiledNest& nest, const Tile& tile);
// The same, but where each block of the window has a scale, it is summed apart by `sum_taps` and then scaled.
// Otherwise that function takes the whole window. See analysis/blocks.h.
using ReduceTile = std::function<Statements(const TiledNest&, const Tile&)>;
Statements ReduceScaledBlocks(KernelContext& context, const TiledNest& nest, const Tile& tile,
                              const ReduceTile& sum_taps);
// The same, but a long float sum goes in blocks, so that it does not drift.
Statements ReduceInBlocks(KernelContext& context, const TiledNest& nest, const Tile& tile);

// The same with a dot instruction, for one band of rows. `for_columns` repeats a body for each tile of it.
using ForColumns = std::function<Statements(const std::function<Statements(const Tile&)>&)>;
Statements ReduceWithDot(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows,
                         const ForColumns& for_columns);

}  // namespace onnxcc
