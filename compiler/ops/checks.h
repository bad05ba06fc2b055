// What formulas demand of their operands. An Expect function tests types and ranks, which are always known
// when compiling. A Require function tests dimensions, which only the run may know, so it returns its operand
// behind a check. The formula must go on with that result, or the check is dropped as dead code.
#pragma once

#include <string_view>

#include "ops/algebra.h"

namespace onnxcc {

// Refuses the model with `complaint` if `condition` cannot hold. If it might not, the run stops with kShape.
template <typename... Parts>
Value Require(Value x, const Expr& condition, const Parts&... complaint) {
  if (Proven(condition)) return x;
  if (Proven(!condition)) Invalid(complaint...);
  return Checked(x, condition, RunError::kShape);
}

// `what` names the operand in the message: "the bias".
Value RequireShape(Value x, const Shape& shape, std::string_view what);
// Requires that `from` broadcasts to `to`.
Value RequireBroadcast(Value x, const Shape& from, const Shape& to);
// The only element of `x`.
Expr OnlyElement(Value x, std::string_view what);

void ExpectRank(Value x, int rank, std::string_view what);
void ExpectMinRank(Value x, int rank, std::string_view what);
void ExpectSameType(Value a, Value b);
// These return `x`.
Value ExpectFloat(Value x);
Value ExpectInteger(Value x);
Value ExpectNumber(Value x);  // Not bool.
Value ExpectBool(Value x);

}  // namespace onnxcc
