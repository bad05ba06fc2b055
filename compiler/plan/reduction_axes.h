// Gives a reduction the axes that suit a tile, before one is chosen. The axes of the window are split until
// the data's addresses are affine, and are then walked in the order of its memory:
//
//   sum over c, dy, dx of %x[y + dy, x + dx, c]    becomes    sum over dy, dx, c of the same
#pragma once

#include <utility>

#include "ir/graph.h"

namespace onnxcc {

// `rank` is that of the result.
ComputeOp WithOrderedWindow(ComputeOp op, int rank);

// Joins the last two axes of the result where only the weights use them, so that together they fill vectors
// of `lanes`. The phases and the channels of a transposed convolution are such a pair. Returns the new shape
// too.
std::pair<Shape, ComputeOp> WithWideColumns(Shape shape, ComputeOp op, int lanes);

}  // namespace onnxcc
