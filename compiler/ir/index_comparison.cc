// Comparisons of indices, which remove bounds checks. Each comes down to a proof that some polynomial is
// never negative. Its numeric range settles most. Where a bound is symbolic, one factor is replaced by the
// bound that makes the polynomial least, and the proof starts again. For an axis `i` of extent `n`:
//
//   i < n      is      n - 1 - i >= 0,      and with i = n - 1 that is 0 >= 0
#include <algorithm>
#include <numeric>

#include "ir/index_rules.h"

namespace onnxcc::index_rules {
namespace {

// How many factors one proof may replace.
constexpr int kMostProofSteps = 6;

// Values that `factor` is never below, in terms of what it is made of.
Exprs LowerBoundsOf(const Expr& factor) { return factor.Is(Op::kMax) ? factor.operands() : Exprs(); }

// Values that `factor` is never above.
Exprs UpperBoundsOf(const Expr& factor) {
  if (factor.Is(Op::kMin)) return factor.operands();
  const bool is_counter = factor.Is(Op::kSymbol) && !factor.operands().empty();
  if ((factor.Is(Op::kAxis) || is_counter) && !factor.operand(0).AsInt()) {
    // An extent of max(n, 0) has positions only where it is n.
    const Expr& extent = factor.operand(0);
    const bool is_clamped = extent.Is(Op::kMax) && extent.operand(1) == 0;
    return {(is_clamped ? extent.operand(0) : extent) - 1};
  }
  if (factor.Is(Op::kMod) && !factor.operand(1).AsInt() && factor.operand(1).range().min > 0)
    return {factor.operand(1) - 1};
  return {};
}

// A size with one quotient less, which is negative wherever `e` is: c * (x / c) lies in (x - c, x].
std::optional<Expr> WithoutQuotient(const Expr& e) {
  constexpr int64_t kMostDivisor = 1 << 16;  // So that no coefficient overflows.
  if (!IsSize(e) || !Interval{-kIndexLimit, kIndexLimit}.Contains(e.range())) return std::nullopt;
  for (const Monomial& term : Polynomial(e).terms) {
    const std::optional<int64_t> c = ConstantDivisor(term, Op::kDiv);
    if (!c || *c > kMostDivisor) continue;
    const Expr& quotient = term.factors[0];
    const Expr multiple = term.coefficient < 0 ? quotient.operand(0) : quotient.operand(0) - (*c - 1);
    return (e - quotient * term.coefficient) * *c + multiple * term.coefficient + (*c - 1);
  }
  return std::nullopt;
}

// False means "not known".
bool NeverNegative(const Expr& e, int steps = kMostProofSteps) {
  if (e.range().min >= 0) return true;
  const bool has_symbolic_bounds =
      e.Contains(Op::kSymbol) || e.Contains(Op::kMin) || e.Contains(Op::kMax) || e.Contains(Op::kAxis);
  if (e.range().max < 0 || steps == 0 || !has_symbolic_bounds) return false;
  for (const Monomial& term : Polynomial(e).terms) {
    const bool subtracts = term.coefficient < 0;
    // Subtracting x takes away at least as much as subtracting c * (x / c).
    if (const auto c = ConstantDivisor(term, Op::kDiv); c && subtracts && term.coefficient % *c == 0) {
      const Expr& quotient = term.factors[0];
      const Expr remainder = quotient.operand(0) - quotient * *c;
      if (NeverNegative(e + remainder * (term.coefficient / *c), steps - 1)) return true;
    }
    // Only the first factor that has bounds is tried, which keeps the search short.
    for (size_t k = 0; k < term.factors.size(); ++k) {
      const Expr& factor = term.factors[k];
      const Exprs bounds = subtracts ? UpperBoundsOf(factor) : LowerBoundsOf(factor);
      if (bounds.empty()) continue;
      Exprs others = term.factors;
      others.erase(others.begin() + static_cast<ptrdiff_t>(k));
      if (ProductOf(others, 1).range().min < 0) continue;
      return std::ranges::any_of(bounds, [&](const Expr& bound) {
        return NeverNegative(e + (bound - factor) * ProductOf(others, term.coefficient), steps - 1);
      });
    }
  }
  const std::optional<Expr> simpler = WithoutQuotient(e);
  return simpler && NeverNegative(*simpler, steps - 1);
}

}  // namespace

Expr Extreme(Op op, const Expr& a, const Expr& b) {
  if (Proven(a <= b)) return op == Op::kMin ? a : b;
  if (Proven(b <= a)) return op == Op::kMin ? b : a;
  // An inner clamp that the outer one hides is dropped: max(max(n - 2, 0) - 4, 0) is max(n - 6, 0).
  const std::optional<Expr> inner = b.AsInt() ? OnlyClamp(op, Polynomial(a)) : std::nullopt;
  if (inner && Binary(op, WithClampOperand(a, *inner, 1), b) == b)
    return Binary(op, WithClampOperand(a, *inner, 0), b);
  return Unsimplified(op, a, b);
}

Expr CompareWithZero(Op op, const Expr& difference) {
  if (NeverNegative(-difference - 1)) return Bool(op == Op::kLt);
  if (NeverNegative(op == Op::kLt ? difference : difference - 1)) return Bool(false);
  const Polynomial sum(difference);
  if (sum.terms.empty()) return Bool(true);  // It is 0 == 0, since all other constants are settled above.

  // 2 * x + 1 is never zero.
  int64_t step = 0;
  for (const Monomial& term : sum.terms) step = std::gcd(step, term.coefficient);
  if (op == Op::kEq && sum.constant % step != 0) return Bool(false);

  // In the normal form the constant has a side of its own, and the first term is positive.
  const Expr variable = difference - sum.constant;
  if (sum.terms[0].coefficient > 0) return Intern(op, DType::kBool, {variable, -sum.constant});
  if (op == Op::kEq) return Intern(op, DType::kBool, {-variable, sum.constant});
  return Intern(Op::kLe, DType::kBool, {sum.constant + 1, -variable});
}

}  // namespace onnxcc::index_rules
