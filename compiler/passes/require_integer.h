// The check behind --require-integer.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Refuses a lowered graph that computes in floating point, and names the nodes. It allows the conversion of
// a float input, with any constant scale and offset, and that of a float output.
void RequireInteger(const Graph& graph);

}  // namespace onnxcc
