// The activation functions, which are operators and which fused and recurrent operators name in an attribute.
#pragma once

#include <functional>
#include <string_view>

#include "ir/expr.h"

namespace onnxcc {

using ElementFunction = std::function<Expr(const Expr&)>;
// Gives a coefficient. It is called once for each, in order: "alpha", and then "beta" or "gamma".
using CoefficientReader = std::function<double(std::string_view name, double fallback)>;

// The activation of this name, in upper or lower case. Refuses an unknown one.
ElementFunction NamedActivation(std::string_view name, const CoefficientReader& read);

Expr Gelu(const Expr& x);
Expr TanhGelu(const Expr& x);

}  // namespace onnxcc
