// Lays out the operands of a reduction in the order in which its tiles read them. Each panel holds the
// columns of one tile for the whole window, so that a tile reads one run of memory. For a tile that is 16
// wide:
//
//   %w[n, k]    becomes    %packed[n / 16, k, n % 16]
//
// The copy is a formula like any other. It folds where the weights are constant, and is a kernel where the
// operand comes from the run, as the keys of attention do.
#pragma once

#include "plan/tied_weights.h"
#include "plan/tiling.h"

namespace onnxcc {

// The same formula, reading packed operands. `tied` is told of each copy. For a tiling with a dot
// instruction, see plan/dot_packing.h.
ComputeOp PackOperands(const Node& reduction, const Tiling& tiling, const Target& target, TiedWeights& tied);

}  // namespace onnxcc
