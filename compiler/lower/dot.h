// The parts of a contraction through a dot instruction. lower/dot.cc puts them together.
#pragma once

#include "lower/tile.h"

namespace onnxcc {

// The im2col buffer, for one band of rows.
struct Panel {
  Expr pointer;
  int64_t length;  // Of a row: the taps, rounded up to whole groups.
  Expr first_row;
  int rows;
};
Statements FillPanel(KernelContext& context, const TiledNest& nest, const Panel& panel);

// Where one group of taps lies, counted in elements from two cursors.
struct DotOperands {
  Expr rows;
  Exprs row_offsets;
  Expr weights;
  int64_t weight_offset;
  Exprs column_offsets;  // From there.
  int64_t taps = 0;      // Those that may have weights other than zero.
};

// Adds the products of one group to the tile.
Statements DualMacs(const Tiling& tiling, const Tile& tile, const DotOperands& operands);
// After the last group of folded weights, leaves each column's own sum in its accumulator.
Statements UnfoldColumns(const TiledNest& nest, const Tile& tile);

// Bytes 0 and 2 of a word, or for half 1 bytes 1 and 3, each extended to 16 bits. `type` is i8 or u8.
Expr BytePair(DType type, const Expr& word, int half);
Expr LoadUnalignedBytes(const Expr& address);

}  // namespace onnxcc
