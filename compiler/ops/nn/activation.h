// The activation functions, which are operators and which fused and recurrent operators name in an attribute.
#pragma once

#include <functional>
#include <string_view>

#include "ir/expr.h"

namespace onnxcc {

using ElementFunction = std::function<Expr(const Expr&)>;
// Is asked once for each coefficient, in order: "alpha", and then "beta" or "gamma".
using CoefficientReader = std::function<double(std::string_view name, double fallback)>;

// Whatever the case of `name`. Refuses an unknown one.
ElementFunction NamedActivation(std::string_view name, const CoefficientReader& read);

Expr Gelu(const Expr& x);
Expr TanhGelu(const Expr& x);

}  // namespace onnxcc
