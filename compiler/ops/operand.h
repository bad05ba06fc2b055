// The inputs of operators whose tensors all have the floating-point type of the first. `what` names an input
// in messages.
#pragma once

#include <string_view>

#include "ops/checks.h"
#include "ops/operator.h"

namespace onnxcc {

Value Operand(const OnnxNode& node, size_t k, int rank, std::string_view what);
Value ShapedOperand(const OnnxNode& node, size_t k, const Shape& shape, std::string_view what);
// Filled with `fill` where it was left out.
Value OperandOr(double fill, const OnnxNode& node, size_t k, const Shape& shape, std::string_view what);

// An attribute that counts something: at least `least`, and small enough for a dimension.
int64_t CountAttribute(const OnnxNode& node, std::string_view name, std::optional<int64_t> fallback = {},
                       int64_t least = 1);

// `indices`, but the run stops with kIndex unless each is in [0, end).
Value IndicesBelow(Value indices, const Expr& end);

}  // namespace onnxcc
