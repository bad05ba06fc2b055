// Hints for the caches, where hardware prefetchers do not see what a reduction needs next. Those follow a few
// long runs of memory, and only while the runs are being read. Each function here returns the hints for one
// place in the loops, or nothing where none would pay.
#pragma once

#include "lower/tile.h"

namespace onnxcc {

// The steps [first, first + count) of a tile's innermost loop.
struct StepRange {
  Expr first;
  int64_t count;
};

// Before a band of rows: what the next row of an image with separate planes needs, which is many short runs.
Statements PrefetchBand(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows);

// Before a tile: the lines that its epilogue will read and write.
Statements PrefetchEpilogue(KernelContext& context, const TiledNest& nest, const Tile& tile);

// Before some steps: a little of the next band's data, and of the next panel of weights. `term` is the first
// row's, with the positions along the outer axes of the window filled in.
Statements PrefetchSteps(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                         const Expr& term, const StepRange& steps);

// Before some steps of a dot loop over streamed weights: a little of the next panel. `weight` is a column's
// first, and a step reads `step_bytes`.
Statements PrefetchNextPanel(const KernelContext& context, const TiledNest& nest, const Tile& tile,
                             const Expr& weight, int64_t step_bytes, const StepRange& steps);

// Before a step of a single row: for each of these weights, the line that its stream reaches a little later.
// Weights that share a line share a hint.
Statements PrefetchStreams(const TiledNest& nest, const Exprs& elements);

}  // namespace onnxcc
