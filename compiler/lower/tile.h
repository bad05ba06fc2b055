// One register tile of a reduction: a block of results, a few rows high and a few vectors wide, whose
// accumulators stay in registers while the window goes by. A tile of 2 rows and 1 vector is:
//
//   acc0 = bias; acc1 = bias                                   Start
//   for k: acc0 += x[0][k] * w[k]; acc1 += x[1][k] * w[k]      lower/window.h
//   out[0] = relu(acc0); out[1] = relu(acc1)                   the epilogue
//
// The tiles that have the same rows form a band.
#pragma once

#include <vector>

#include "lower/loops.h"
#include "lower/vectorize.h"

namespace onnxcc {

// The positions along the vector axis that one vector holds.
struct Column {
  Expr position;  // It is the first position plus `lane`.
  Expr lane;      // An axis, or the constant 0 if there is one lane.
  Expr count;     // The lanes in use.

  Expr first() const { return position - lane; }
};
// The vectors that cover `count` positions from `start` on.
std::vector<Column> Columns(KernelContext& context, const Expr& start, const Expr& count, int lanes);

// The nest and the axes along which its tiles lie. Either axis may be the constant 0.
struct TiledNest : Nest {
  Tiling tiling;
  Expr column;
  Expr row;
  bool across_window =
      false;             // Whether `column` is an axis of the window, so that lanes hold partial results.
  bool streams = false;  // Whether this is the single row that Tiling::streaming_vectors is for.
  Expr initial;          // What an accumulator starts from: the bias, if that can be added first.
  // Under Tiling::decodes_once, the elements from which the weights were decoded, at the first tap.
  Exprs encoded_weights;
};

// The loads of the term that differ by column and serve all rows of a tile: the weights, mostly.
Exprs SharedByRows(const TiledNest& nest);

class Tile {
 public:
  Tile(KernelContext& context, const TiledNest& nest, Expr first_row, int rows, std::vector<Column> columns);

  const Expr& first_row() const { return first_row_; }
  Expr first_column() const { return columns_[0].first(); }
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
  std::optional<Statements> FinishInRegisters() const;
  Statements FinishThroughMemory() const;
  Statements FinishAcrossLanes() const;

  KernelContext& context_;
  const TiledNest& nest_;
  Expr first_row_;
  int rows_;
  std::vector<Column> columns_;
  Exprs accumulators_;
};

}  // namespace onnxcc
