// How the operands of a reduction vary across a register tile. One axis gives the tile its columns, along
// which vectors run, and another its rows. Those two decide how each load of the term is served:
//
//   y[m, n] = sum over k of x[m, k] * w[k, n]      with columns along n and rows along m
//
//   x   varies by row only:      one scalar for each row, which all the columns share
//   w   varies by column only:   one vector for each `lanes` columns, which all the rows share
//
// An operand whose columns are not adjacent in memory is packed, transposed or gathered. Nothing here depends
// on the size of the tile or on its instructions. plan/tile_costs.h adds those.
#pragma once

#include <optional>
#include <vector>

#include "analysis/formula.h"
#include "plan/tiling.h"

namespace onnxcc {

// A reduction that needs a tile, and what is true of it whichever tile it gets.
struct TilingProblem {
  TilingProblem(const Node& reduction, const Target& for_target, const TilingLimits& with_limits,
                std::optional<DotInputs> with_dots);

  // The constant 0, which no expression uses, for kNoAxis.
  Expr AxisAt(int number) const { return number == kNoAxis ? 0 : axes[number]; }
  bool HasWideData() const { return dots && dots->wide_data; }
  bool HasNibbles() const { return dots && dots->weights == DotInputs::kNibbles; }

  const Node& node;
  const Target& target;
  TilingLimits limits;
  std::optional<DotInputs> dots;  // Nothing, if no dot instruction can compute it.

  // For a sum of scaled blocks, `op` has the term inside a block. See analysis/blocks.h.
  ComputeOp op;
  bool in_blocks;
  std::optional<Factors> factors;  // Nothing, unless it is a contraction.

  int rank;
  Indices outputs;
  Indices window;
  Indices axes;     // The outputs, and then the window.
  Ints extents;     // Of those axes, at their bounds.
  Expr store;       // The position of the result's element.
  Exprs addresses;  // The positions of the store and the loads, and the tests for padding.

  // The operations that decode a narrow weight. They are done once for all the rows of a tile.
  int decoding;
  int64_t data_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t weight_bytes_per_band = 0;  // The part of the weights that one band of rows goes through.
};

// One load of the term.
struct TileOperand {
  bool by_column;
  bool by_row;
  bool fixed;
  double taps_served = 1;  // A word or a scale of narrow weights is loaded once for this many taps.
  // Where the elements of a vector lie close together, it is picked from this many whole vectors.
  std::optional<int64_t> permuted_from;
  bool gathered = false;      // Its vectors are filled lane by lane.
  bool misses_cache = false;  // Each step finds it in another line, beyond the second cache.
  // If the next row reads the same elements a few taps later, as in a convolution, this is how many.
  int64_t row_shift = 0;
};

// A choice of axes, before the tile has a size or instructions.
struct TileAxes {
  Tiling tiling;  // It has the axes, and says whether the tile could slide or would transpose an operand.

  // The product of these four is the number of terms.
  int64_t columns = 1;
  int64_t rows = 1;
  int64_t repeats = 1;  // The points along the other axes of the result.
  int64_t steps = 1;    // The points of the window that a tile goes through.

  int64_t taps = 1;            // The extent of the innermost axis of the window.
  bool across_window = false;  // The columns are those taps, so the lanes are combined at the end.
  bool scattered = false;      // The results of one vector are not adjacent.
  bool adjacent_taps = false;  // The data of those taps is adjacent.
  bool data_in_place = false;  // It also has no padding, so a dot instruction could read it where it is.
  // The size of an operand of the run that every band of rows reads whole, as it would weights.
  int64_t shared_bytes = 0;
  double transposing = 0;  // The cycles for the copies of operands.
  double disorder = 1;     // A factor on the time, for walking memory out of order.
  std::vector<TileOperand> operands;
};

// `column` and `row` are numbers of axes, or kNoAxis.
TileAxes AnalyzeTileAxes(const TilingProblem& problem, int column, int row);

}  // namespace onnxcc
