// The derivatives of the scalar operations.
#pragma once

#include "ir/expr.h"

namespace onnxcc {

// `seed` times the derivative of `e` by its subexpression `part`, in the type of `part`. Undefined where it
// is zero throughout. Integers and conditions count as constants.
Expr Derivative(const Expr& e, const Expr& part, const Expr& seed);

}  // namespace onnxcc
