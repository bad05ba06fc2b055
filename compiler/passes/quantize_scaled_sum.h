// Recognises a float formula as a sum of scaled integers, which is the form that fixed-point arithmetic can
// compute. The addition of two quantised tensors is one:
//
//   dequantize(a, 0.5, 3) + dequantize(b, 0.25, 0) + 1.0      is      0.5 * (a - 3) + 0.25 * b + 1.0
#pragma once

#include <optional>
#include <vector>

#include "passes/quantize.h"

namespace onnxcc {

struct Summand {
  Expr integer;       // An i32.
  int64_t magnitude;  // A bound on the integer's absolute value.
  Expr scale;
};

// `offset` plus each summand's `scale * integer`. The scales and the offset are constant formulas in f64.
struct ScaledSum {
  std::vector<Summand> summands;
  Expr offset = 0.0;
};

ScaledSum operator*(ScaledSum a, const Expr& factor);

// `known` is the result of the formula's reduction, if it has one in integers.
std::optional<ScaledSum> AsScaledSum(const Expr& x, const BoundedSum& known);

// Whether `e` is fixed between runs, but not known while compiling.
bool IsReplaceable(const Expr& e);

}  // namespace onnxcc
