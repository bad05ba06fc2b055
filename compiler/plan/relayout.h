// Copies of an operand in another order of its axes, so that vectors along one of them find it adjacent. A
// depthwise layer on planar data needs one, and so does sampling an image at positions that come from the
// data.
#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Whether a copy would serve, and would cost less than gathering the `reads` elements that `load` reads.
bool IsWorthRelayout(const Expr& load, const Expr& axis, int64_t reads, const Target& target);
// The same element from a copy whose innermost dimension is the one along `axis`.
Expr FromRelayout(const Expr& load, const Expr& axis);

}  // namespace onnxcc
