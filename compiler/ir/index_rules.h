// The rules behind IndexBinary(), for the three files that hold them:
//
//   polynomial.cc        sums and products
//   index_division.cc    quotients and remainders
//   index_comparison.cc  comparisons, min and max
#pragma once

#include <optional>

#include "ir/expr_node.h"
#include "ir/polynomial.h"

namespace onnxcc::index_rules {

using Monomial = Polynomial::Monomial;

// `a / b` or `a % b`, for an `op` of kDiv or kMod.
Expr Divide(Op op, const Expr& a, const Expr& b);
// `min(a, b)` or `max(a, b)`. A constant operand must be `b`.
Expr Extreme(Op op, const Expr& a, const Expr& b);
// `difference < 0` or `difference == 0`, for an `op` of kLt or kEq.
Expr CompareWithZero(Op op, const Expr& difference);

// The operation as it is written, with no rule applied.
inline Expr Unsimplified(Op op, const Expr& a, const Expr& b) { return Intern(op, DType::kIndex, {a, b}); }
Expr ProductOf(const Exprs& factors, int64_t coefficient);
// Refuses a product that overflows.
int64_t Times(int64_t a, int64_t b);

// The `c` of a term whose only factor is `x / c` or `x % c`, as `op` asks, for a positive constant `c`.
std::optional<int64_t> ConstantDivisor(const Monomial& term, Op op);

// Whether `e` follows from run-time sizes alone. The costlier rules are tried only on such expressions, which
// are few and become dimensions, and not on the positions inside kernels.
bool IsSize(const Expr& e);

// The kMin or kMax of a size and a constant, if `sum` is a positive multiple of one plus a constant.
std::optional<Expr> OnlyClamp(Op op, const Polynomial& sum);

// `e` with `clamp` replaced by its operand `k`.
inline Expr WithClampOperand(const Expr& e, const Expr& clamp, size_t k) {
  return Substitute(e, {clamp}, {clamp.operand(k)});
}

}  // namespace onnxcc::index_rules
