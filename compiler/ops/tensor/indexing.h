// Positions that come from the data.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// A position in an axis of `extent`, given an index that counts from the end where it is negative.
Expr FromStart(const Expr& index, const Expr& extent);

// `indices` into an axis of `extent`, with negative ones counted from its end. One that is out of range
// stops the run with kIndex.
Value CheckedIndices(Value indices, const Expr& extent);

// As ONNX's operators.
Value Gather(Value data, Value indices, int64_t axis);
Value GatherElements(Value data, Value indices, int64_t axis);

// The positions at which `mask`, a bool vector, holds: an i64 vector whose length is a run-time size.
Value TruePositions(Value mask);
// Each element reduced with those before it along `axis`, which is not negative.
Value Cumulative(Reducer reducer, Value x, int64_t axis);

}  // namespace onnxcc
