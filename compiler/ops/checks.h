// What formulas demand of their operands. A failure that only the run can see is reported by the run.
#pragma once

#include <string_view>

#include "ops/algebra.h"

namespace onnxcc {

// `x`, given a condition on dimensions. Where it cannot hold the model is refused with `complaint`; where it
// might not, the run stops with kShape.
template <typename... Parts>
Value Require(Value x, const Expr& condition, const Parts&... complaint) {
  if (Proven(condition)) return x;
  if (Proven(!condition)) Invalid(complaint...);
  return Checked(x, condition, RunError::kShape);
}

// `x`, which must have this shape. `what` names it in the message: "the bias".
Value RequireShape(Value x, const Shape& shape, std::string_view what);
// `x`, given that `from` stretches to `to`.
Value RequireBroadcast(Value x, const Shape& from, const Shape& to);
// The only element of `x`.
Expr OnlyElement(Value x, std::string_view what);

void ExpectMinRank(Value x, int rank, std::string_view what);
void ExpectSameType(Value a, Value b);
// These return `x`.
Value ExpectFloat(Value x);
Value ExpectInteger(Value x);
Value ExpectNumber(Value x);  // Not bool.
Value ExpectBool(Value x);

}  // namespace onnxcc
