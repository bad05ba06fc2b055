// Quotients and remainders of indices, which round down. Reshapes make them, and these rules make most of
// them cancel again. The terms that the divisor divides are taken out first, and then the rules try to
// shorten the division of the rest:
//
//   (8 * i + j) / 4      is      2 * i + j / 4,      which is 2 * i where j < 4
#include <algorithm>
#include <numeric>

#include "ir/index_rules.h"
#include "support/math.h"

namespace onnxcc::index_rules {
namespace {

// The sum `divisor * multiples + rest`, where `rest` keeps the terms that the divisor does not divide.
struct Split {
  Polynomial multiples;
  Polynomial rest;
};

Split SplitBy(const Polynomial& sum, int64_t divisor) {
  Split split;
  for (const Monomial& term : sum.terms) {
    if (term.coefficient % divisor == 0) {
      split.multiples.terms.push_back({term.factors, term.coefficient / divisor});
    } else {
      split.rest.terms.push_back(term);
    }
  }
  split.multiples.constant = FloorDiv(sum.constant, divisor);
  split.rest.constant = FloorMod(sum.constant, divisor);
  return split;
}

// A division by a positive constant `c`. Each rule gives the quotient or the remainder, as `op` asks, or
// nothing if it does not apply.
class ConstantDivision {
 public:
  ConstantDivision(Op op, const Expr& dividend, int64_t c)
      : op_(op), c_(c), split_(SplitBy(Polynomial(dividend), c)), rest_(split_.rest.ToExpr()) {}

  Expr Simplified() const {
    if (auto e = ByRange()) return *std::move(e);
    if (auto e = ByCommonFactor()) return *std::move(e);
    if (auto e = ByInnerDivision()) return *std::move(e);
    if (IsSize(rest_)) {
      if (auto e = wants_quotient() ? QuotientOfSize() : RemainderOfSize()) return *std::move(e);
    }
    const Expr plain = Unsimplified(op_, rest_, c_);
    return wants_quotient() ? multiples() + plain : plain;
  }

 private:
  bool wants_quotient() const { return op_ == Op::kDiv; }
  Expr multiples() const { return split_.multiples.ToExpr(); }

  // The rest has the same quotient over its whole range.
  std::optional<Expr> ByRange() const {
    const int64_t quotient = FloorDiv(rest_.range().min, c_);
    if (quotient != FloorDiv(rest_.range().max, c_)) return std::nullopt;
    return wants_quotient() ? multiples() + quotient : rest_ - Times(quotient, c_);
  }

  // (4 * x + y) / 8 is x / 2 where y < 4.
  std::optional<Expr> ByCommonFactor() const {
    for (const Monomial& term : split_.rest.terms) {
      const int64_t unit = std::gcd(term.coefficient, c_);
      if (unit == 1) continue;
      const auto [coarse, fine] = SplitBy(split_.rest, unit);
      if (!Interval{0, unit - 1}.Contains(fine.ToExpr().range())) continue;
      if (wants_quotient()) return multiples() + coarse.ToExpr() / (c_ / unit);
      return coarse.ToExpr() % (c_ / unit) * unit + fine.ToExpr();
    }
    return std::nullopt;
  }

  // (x / 2 + y) / 4 is (x + 2 * y) / 8, (x % 8 + y) % 4 is (x + y) % 4, and x % 8 / 4 is x / 4 % 2.
  std::optional<Expr> ByInnerDivision() const {
    for (const Monomial& term : split_.rest.terms) {
      if (term.coefficient != 1) continue;
      const Expr& inner = term.factors[0];
      if (const auto divisor = ConstantDivisor(term, Op::kDiv); divisor && wants_quotient())
        return multiples() + (inner.operand(0) + (rest_ - inner) * *divisor) / Times(*divisor, c_);
      const std::optional<int64_t> modulus = ConstantDivisor(term, Op::kMod);
      if (!modulus || *modulus % c_ != 0) continue;
      if (!wants_quotient()) return (rest_ - inner + inner.operand(0)) % c_;
      if (rest_ == inner) return multiples() + inner.operand(0) / c_ % (*modulus / c_);
    }
    return std::nullopt;
  }

  // max(n - 2, 0) / 2 is max(n / 2 - 1, 0), and -n / 4 is -((n + 3) / 4).
  std::optional<Expr> QuotientOfSize() const {
    if (const std::optional<Expr> clamp = OnlyClamp(Op::kMax, split_.rest))
      return multiples() +
             Max(WithClampOperand(rest_, *clamp, 0) / c_, WithClampOperand(rest_, *clamp, 1) / c_);
    const auto is_negative = [](const Monomial& term) { return term.coefficient < 0; };
    if (std::ranges::all_of(split_.rest.terms, is_negative)) return multiples() - CeilDiv(-rest_, c_);
    return std::nullopt;
  }

  // -(n % 4) % 4 is -n % 4.
  std::optional<Expr> RemainderOfSize() const {
    for (const Monomial& term : split_.rest.terms) {
      const std::optional<int64_t> modulus = ConstantDivisor(term, Op::kMod);
      if (!modulus || *modulus % c_ != 0) continue;
      Polynomial unreduced = split_.rest;
      unreduced.AddTerm(term.factors, -term.coefficient);
      unreduced.Add(Polynomial(term.factors[0].operand(0)), term.coefficient);
      return unreduced.ToExpr() % c_;
    }
    return std::nullopt;
  }

  Op op_;
  int64_t c_;
  Split split_;
  Expr rest_;
};

// By a run-time size, (i * n + j) / n is i where j < n. The quotient is guessed from the terms that the
// divisor's leading term divides, and kept if what remains is proven to be a remainder. The size may be 0,
// but an empty tensor has no positions to get wrong.
Expr DivideBySize(Op op, const Expr& a, const Expr& b) {
  const Polynomial divisor(b);
  const Monomial& lead =
      *std::ranges::max_element(divisor.terms, {}, [](const Monomial& term) { return term.factors.size(); });
  Polynomial quotient;
  for (const Monomial& term : Polynomial(a).terms) {
    if (term.coefficient % lead.coefficient != 0) continue;
    if (!std::ranges::includes(term.factors, lead.factors, Before)) continue;
    Exprs others;
    std::ranges::set_difference(term.factors, lead.factors, std::back_inserter(others), Before);
    quotient.AddTerm(others, term.coefficient / lead.coefficient);
  }
  const Expr rest = a - quotient.ToExpr() * b;
  if (rest == 0 || (Proven(rest >= 0) && Proven(rest < b))) return op == Op::kDiv ? quotient.ToExpr() : rest;
  return Unsimplified(op, a, b);
}

}  // namespace

Expr Divide(Op op, const Expr& a, const Expr& b) {
  const std::optional<int64_t> c = b.AsInt();
  if (!c) return DivideBySize(op, a, b);
  if (*c == 0) return 0;
  if (*c < 0) return op == Op::kDiv ? -a / -b : -(-a % -b);
  return ConstantDivision(op, a, *c).Simplified();
}

}  // namespace onnxcc::index_rules
