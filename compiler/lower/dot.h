// The parts of a contraction through a dot instruction. lower/dot.cc puts them together.
#pragma once

#include "lower/tile.h"

namespace onnxcc {

// The im2col buffer: the windows of one band of rows, each as a run of adjacent elements.
struct Im2col {
  Expr pointer;
  int64_t length;  // The elements in a row: the taps, rounded up to whole groups.
  Expr first_row;
  int rows;
};
Statements FillIm2col(KernelContext& context, const TiledNest& nest, const Im2col& buffer);

// Where one group of taps lies. Offsets count elements.
struct DotOperands {
  Expr rows;              // The cursor into the data.
  Exprs row_offsets;      // From that cursor to each row's taps.
  Expr weights;           // The cursor into the weights.
  int64_t weight_offset;  // From that cursor to the group.
  Exprs column_offsets;   // From the group to each column's weights.
  int64_t taps = 0;       // How many are real. The last group is filled up with zero weights.
};

// Adds the products of one group to the tile.
Statements DualMacs(const Tiling& tiling, const Tile& tile, const DotOperands& operands);
// After the last group of folded weights, leaves each column's own sum in its accumulator.
Statements UnfoldColumns(const TiledNest& nest, const Tile& tile);

// Bytes 0 and 2 of a word, or for half 1 bytes 1 and 3, each extended to 16 bits. `type` is i8 or u8.
Expr BytePair(DType type, const Expr& word, int half);
Expr LoadUnalignedBytes(const Expr& address);

}  // namespace onnxcc
