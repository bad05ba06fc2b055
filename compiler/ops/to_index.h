// Sizes that were computed in floating point.
#pragma once

#include "ir/expr.h"

namespace onnxcc {

// Casts to kIndex. Where sizes took a detour through floats, as in floor(f32(N) / 2), the result is integer
// arithmetic again, whose bounds are known.
Expr ToIndex(const Expr& e);

}  // namespace onnxcc
