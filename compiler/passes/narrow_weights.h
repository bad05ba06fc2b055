// Storing one f32 weight in 16 bits without losing any of its rows to the narrower range.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// The weight is about `values * scales`.
struct NarrowedWeight {
  Value values;
  // A power of two for each row, with extent 1 along the other axes. Undefined where all would be 1.
  Value scales;

  // The scale of the element at `indices`, or undefined if there are no scales.
  Expr ScaleAt(Indices indices) const;
};

// Adds the constants to the current builder. `row_axes` are those along which the scale may vary.
NarrowedWeight NarrowWeight(Value weight, DType type, const Ints& row_axes);

}  // namespace onnxcc
