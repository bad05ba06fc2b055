// Putting an integer contraction into the form that a dot instruction computes.
#pragma once

#include <optional>

#include "plan/tiling.h"

namespace onnxcc {

// Nothing, if the reduction cannot be put into that form on this target.
std::optional<DotInputs> DotInputsOf(const Node& reduction, const Target& target);

// The same formula with the term `i32(activation) * i32(packed weight)`, or with blocks of such terms. The
// tiling has a dot.
ComputeOp PackForDot(const Node& reduction, const Tiling& tiling, const Target& target);

}  // namespace onnxcc
