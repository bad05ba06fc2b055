// Inputs and attributes that are checked as they are read. `what` names an input in messages.
#pragma once

#include <string_view>

#include "ops/checks.h"
#include "ops/operator.h"

namespace onnxcc {

// Input k, which must have this rank or shape, and the floating-point type of input 0.
Value Operand(const OnnxNode& node, size_t k, int rank, std::string_view what);
Value ShapedOperand(const OnnxNode& node, size_t k, const Shape& shape, std::string_view what);
// The same, but an input that was left out is filled with `fill`.
Value OperandOr(double fill, const OnnxNode& node, size_t k, const Shape& shape, std::string_view what);

// An attribute that counts something: at least `least`, and small enough for a dimension.
int64_t CountAttribute(const OnnxNode& node, std::string_view name, std::optional<int64_t> fallback = {},
                       int64_t least = 1);

// A list of integers as indices, saturated at kIndexLimit. Models write INT64_MAX for "to the end".
Exprs AttributeIndices(const OnnxNode& node, std::string_view name);

// `indices`, but the run stops with kIndex unless each is in [0, end).
Value IndicesBelow(Value indices, const Expr& end);

}  // namespace onnxcc
