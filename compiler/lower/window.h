// The loops over the window of a reduction, which update the accumulators of one tile. From the outside in:
//
//   ReduceScaledBlocks   a loop over blocks of narrow weights, each of which has a scale
//   ReduceLongSum        a loop over blocks of a float sum that would otherwise drift
//   ReduceWindow         the loops over the taps
//
// The first two pass a reduction that needs no such loop on to the next. An integer product takes
// ReduceWithDot instead, which puts a dot loop inside ReduceScaledBlocks.
#pragma once

#include <functional>

#include "lower/tile.h"

namespace onnxcc {

Statements ReduceWindow(KernelContext& context, const TiledNest& nest, const Tile& tile);
Statements ReduceLongSum(KernelContext& context, const TiledNest& nest, const Tile& tile);

// `sum_taps` sums one block, or the whole window if it has no blocks. See analysis/blocks.h.
using ReduceTile = std::function<Statements(const TiledNest&, const Tile&)>;
Statements ReduceScaledBlocks(KernelContext& context, const TiledNest& nest, const Tile& tile,
                              const ReduceTile& sum_taps);

// Lowers one band of rows, since its tiles share an im2col buffer. `for_tiles` repeats a body for each of
// them.
using ForTilesOfBand = std::function<Statements(const std::function<Statements(const Tile&)>&)>;
Statements ReduceWithDot(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows,
                         const ForTilesOfBand& for_tiles);

// The factor of the product `nest.term` that differs by column.
Expr WeightFactor(const TiledNest& nest);

// Decodes the weights of some columns into the scratch buffer, and makes `nest` read them there.
Statements DecodeWeights(KernelContext& context, TiledNest& nest, const std::vector<Column>& columns);

}  // namespace onnxcc
