// The adjoint of a load: where a formula gathers, its gradient scatters.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// The tensor of `shape` in which each element is the sum of `term` over the points of `domain` whose
// `indices` lead to it. `indices` and `term` are formulas over the axes of `domain`.
Value ScatterSum(const Shape& shape, const Shape& domain, const Indices& indices, const Expr& term);

}  // namespace onnxcc
