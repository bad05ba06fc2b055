// Putting a float product with quantised weights into the form in which vectors unpack them.
#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Both return `op` itself where they do not apply. `rank` is that of the result.

// Turns a sum into an integer BlockSum, if both its factors are integers with a scale for each run of the
// window's innermost axis.
ComputeOp WithIntegerBlocks(ComputeOp op, int rank);

// Stores integer weights of up to 8 bits as vectors want them, and moves their scales out of the inner loop.
ComputeOp WithUnpackableWeights(ComputeOp op, int rank, const Target& target);

}  // namespace onnxcc
