// Putting a float product with quantised weights into the form in which vectors unpack them.
#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Where both factors are integers with a scale for each run of the window's innermost axis, the same sum as
// an integer BlockSum. Otherwise `op`.
ComputeOp WithIntegerBlocks(ComputeOp op, int rank);

// The same sum with integer weights of up to 8 bits stored as vectors want them. Otherwise `op`.
ComputeOp WithUnpackableWeights(ComputeOp op, int rank, const Target& target);

}  // namespace onnxcc
