#include "ir/polynomial.h"

#include <algorithm>

#include "ir/index_rules.h"
#include "support/error.h"

namespace onnxcc {
namespace index_rules {
namespace {

int64_t Plus(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) Invalid("a size or position overflows");
  return a;
}

bool IsSizeTerm(const Monomial& term, Op op) {
  return term.factors.size() == 1 && term.factors[0].Is(op) && IsSize(term.factors[0]);
}

Polynomial Multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  product.Add(b, a.constant);
  for (const Monomial& left : a.terms) {
    product.AddTerm(left.factors, Times(left.coefficient, b.constant));
    for (const Monomial& right : b.terms) {
      Exprs factors;
      std::ranges::merge(left.factors, right.factors, std::back_inserter(factors), Before);
      product.AddTerm(std::move(factors), Times(left.coefficient, right.coefficient));
    }
  }
  return product;
}

// The next three rules each shorten `sum` in one place, and return whether they did. They add a multiple of a
// polynomial that equals zero, whose terms cancel those that they have found.

// Undoes one split of a position: (x / c) * c + x % c is x, and (x / c % a) * c + x % c is x % (a * c).
bool Rejoin(Polynomial& sum) {
  for (const Monomial& low : sum.terms) {
    const std::optional<int64_t> divisor = ConstantDivisor(low, Op::kMod);
    if (!divisor) continue;
    const int64_t c = *divisor;
    const Expr x = low.factors[0].operand(0);
    for (const Monomial& high : sum.terms) {
      if (high.coefficient != Times(low.coefficient, c)) continue;
      const std::optional<int64_t> a = ConstantDivisor(high, Op::kMod);
      if (!a && !ConstantDivisor(high, Op::kDiv)) continue;
      if (high.factors[0] != (a ? x / c % *a : x / c)) continue;
      Polynomial zero(a ? x % Times(*a, c) : x);
      zero.AddTerm(low.factors, -1);
      zero.AddTerm(high.factors, -c);
      sum.Add(zero, low.coefficient);
      return true;
    }
  }
  return false;
}

// Writes a size that was rounded to a multiple as a product: n - n % 4 is n / 4 * 4.
bool RoundToMultiple(Polynomial& sum) {
  for (const Monomial& term : sum.terms) {
    const std::optional<int64_t> c = ConstantDivisor(term, Op::kMod);
    if (!c || sum.terms.size() == 1 || !IsSizeTerm(term, Op::kMod)) continue;
    const Expr x = term.factors[0].operand(0);
    Polynomial zero(x);
    zero.Add(Polynomial(x / *c), -*c);
    zero.AddTerm(term.factors, -1);
    Polynomial rounded = sum;
    rounded.Add(zero, term.coefficient);
    if (rounded.terms.size() >= sum.terms.size()) continue;
    sum = std::move(rounded);
    return true;
  }
  return false;
}

// Adds up the two parts of an axis that was cut: min(n, 2) + max(n - 2, 0) is n.
bool JoinParts(Polynomial& sum) {
  for (const Monomial& head : sum.terms) {
    if (!IsSizeTerm(head, Op::kMin)) continue;
    for (const Monomial& tail : sum.terms) {
      if (!IsSizeTerm(tail, Op::kMax) || tail.coefficient != head.coefficient) continue;
      const Exprs& low = head.factors[0].operands();
      const Exprs& high = tail.factors[0].operands();
      for (const int k : {0, 1}) {
        const Expr total = low[0] + high[k];
        if (total != low[1] + high[1 - k]) continue;
        Polynomial zero(total);
        zero.AddTerm(head.factors, -1);
        zero.AddTerm(tail.factors, -1);
        sum.Add(zero, head.coefficient);
        return true;
      }
    }
  }
  return false;
}

Expr AddScaled(const Expr& a, const Expr& b, int64_t scale) {
  Polynomial sum(a);
  sum.Add(Polynomial(b), scale);
  while (Rejoin(sum) || RoundToMultiple(sum) || JoinParts(sum)) {
  }
  return sum.ToExpr();
}

}  // namespace

int64_t Times(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) Invalid("a size or position overflows");
  return a;
}

Expr ProductOf(const Exprs& factors, int64_t coefficient) {
  Expr product;
  for (const Expr& factor : factors)
    product = product.defined() ? Unsimplified(Op::kMul, product, factor) : factor;
  if (!product.defined()) return coefficient;
  return coefficient == 1 ? product : Unsimplified(Op::kMul, product, coefficient);
}

std::optional<int64_t> ConstantDivisor(const Monomial& term, Op op) {
  if (term.factors.size() != 1 || !term.factors[0].Is(op)) return std::nullopt;
  const std::optional<int64_t> divisor = term.factors[0].operand(1).AsInt();
  return divisor > 0 ? divisor : std::nullopt;
}

bool IsSize(const Expr& e) {
  return !e.Contains(Op::kAxis) && !e.Contains(Op::kLoad) && !e.Contains(Op::kLocal);
}

std::optional<Expr> OnlyClamp(Op op, const Polynomial& sum) {
  if (sum.terms.size() != 1 || sum.terms[0].coefficient < 0 || !IsSizeTerm(sum.terms[0], op))
    return std::nullopt;
  const Expr& clamp = sum.terms[0].factors[0];
  return clamp.operand(1).AsInt() ? std::optional(clamp) : std::nullopt;
}

}  // namespace index_rules

Polynomial::Polynomial(const Expr& index) {
  if (const auto value = index.AsInt()) {
    constant = *value;
  } else if (index.Is(Op::kAdd)) {
    *this = Polynomial(index.operand(0));
    Add(Polynomial(index.operand(1)));
  } else if (index.Is(Op::kMul)) {
    *this = index_rules::Multiply(Polynomial(index.operand(0)), Polynomial(index.operand(1)));
  } else {
    terms.push_back({{index}, 1});
  }
}

void Polynomial::Add(const Polynomial& other, int64_t scale) {
  for (const Monomial& term : other.terms) AddTerm(term.factors, index_rules::Times(term.coefficient, scale));
  AddTerm({}, index_rules::Times(other.constant, scale));
}

void Polynomial::AddTerm(Exprs factors, int64_t coefficient) {
  if (factors.empty()) {
    constant = index_rules::Plus(constant, coefficient);
    return;
  }
  const auto at = std::ranges::find_if(terms, [&](const Monomial& term) {
    return !std::ranges::lexicographical_compare(term.factors, factors, Before);
  });
  if (at != terms.end() && at->factors == factors) {
    at->coefficient = index_rules::Plus(at->coefficient, coefficient);
    if (at->coefficient == 0) terms.erase(at);
  } else if (coefficient != 0) {
    terms.insert(at, {std::move(factors), coefficient});
  }
}

Expr Polynomial::ToExpr() const {
  using index_rules::Unsimplified;
  Expr sum;
  for (const Monomial& term : terms) {
    const Expr product = index_rules::ProductOf(term.factors, term.coefficient);
    sum = sum.defined() ? Unsimplified(Op::kAdd, sum, product) : product;
  }
  if (!sum.defined()) return constant;
  return constant == 0 ? sum : Unsimplified(Op::kAdd, sum, constant);
}

Expr IndexBinary(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::kAdd:
      return index_rules::AddScaled(a, b, 1);
    case Op::kSub:
      return index_rules::AddScaled(a, b, -1);
    case Op::kMul:
      return index_rules::Multiply(Polynomial(a), Polynomial(b)).ToExpr();
    case Op::kDiv:
    case Op::kMod:
      return index_rules::Divide(op, a, b);
    case Op::kMin:
    case Op::kMax:
      // Constants sort first, so this order puts one on the right.
      return Before(a, b) ? index_rules::Extreme(op, b, a) : index_rules::Extreme(op, a, b);
    case Op::kEq:
    case Op::kLt:
      return index_rules::CompareWithZero(op, a - b);
    case Op::kLe:
      return index_rules::CompareWithZero(Op::kLt, a - b - 1);
    default:
      return index_rules::Unsimplified(op, a, b);
  }
}

std::optional<Expr> Coefficient(const Expr& index, const Expr& variable) {
  Polynomial coefficient;
  for (Polynomial::Monomial& term : Polynomial(index).terms) {
    const auto found = std::ranges::find(term.factors, variable);
    const bool linear = found != term.factors.end();
    if (linear) term.factors.erase(found);
    if (std::ranges::any_of(term.factors, [&](const Expr& factor) { return Uses(factor, variable); }))
      return std::nullopt;
    if (linear) coefficient.AddTerm(term.factors, term.coefficient);
  }
  return coefficient.ToExpr();
}

Exprs Conjuncts(const Expr& condition) {
  if (!condition.Is(Op::kAnd)) return Proven(condition) ? Exprs{} : Exprs{condition};
  Exprs conjuncts;
  Exprs seen;  // A chain may share its parts, and each is entered once.
  for (Exprs pending = {condition}; !pending.empty();) {
    const Expr e = std::move(pending.back());
    pending.pop_back();
    if (Proven(e) || std::ranges::count(seen, e) > 0) continue;
    seen.push_back(e);
    if (e.Is(Op::kAnd)) {
      pending.insert(pending.end(), e.operands().rbegin(), e.operands().rend());
    } else {
      conjuncts.push_back(e);
    }
  }
  return conjuncts;
}

}  // namespace onnxcc
