#include "ir/polynomial.h"

#include <algorithm>
#include <numeric>

#include "ir/expr_node.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

using Monomial = Polynomial::Monomial;

Expr Raw(Op op, const Expr& a, const Expr& b) { return Intern(op, DType::kIndex, {a, b}); }

int64_t Times(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) Invalid("a size or position overflows");
  return a;
}

int64_t Plus(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) Invalid("a size or position overflows");
  return a;
}

void AddTerm(Polynomial& sum, Exprs factors, int64_t coefficient) {
  if (factors.empty()) {
    sum.constant = Plus(sum.constant, coefficient);
    return;
  }
  const auto at = std::ranges::find_if(sum.terms, [&](const Monomial& term) {
    return !std::ranges::lexicographical_compare(term.factors, factors, Before);
  });
  if (at != sum.terms.end() && at->factors == factors) {
    at->coefficient = Plus(at->coefficient, coefficient);
    if (at->coefficient == 0) sum.terms.erase(at);
  } else if (coefficient != 0) {
    sum.terms.insert(at, {std::move(factors), coefficient});
  }
}

Expr ProductOf(const Exprs& factors, int64_t coefficient) {
  Expr product;
  for (const Expr& factor : factors) product = product.defined() ? Raw(Op::kMul, product, factor) : factor;
  if (!product.defined()) return coefficient;
  return coefficient == 1 ? product : Raw(Op::kMul, product, coefficient);
}

Polynomial Multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  product.Add(b, a.constant);
  for (const Monomial& left : a.terms) {
    AddTerm(product, left.factors, Times(left.coefficient, b.constant));
    for (const Monomial& right : b.terms) {
      Exprs factors;
      std::ranges::merge(left.factors, right.factors, std::back_inserter(factors), Before);
      AddTerm(product, std::move(factors), Times(left.coefficient, right.coefficient));
    }
  }
  return product;
}

// The divisor of a term that is a lone `x / c` or `x % c`, else 0.
int64_t ConstantDivisor(const Monomial& term, Op op) {
  if (term.factors.size() != 1 || !term.factors[0].Is(op)) return 0;
  return std::max<int64_t>(term.factors[0].operand(1).AsInt().value_or(0), 0);
}

// Whether `e` follows from run-time sizes alone. The costlier rules are tried only on such expressions, which
// are few and become dimensions, and not on the positions inside kernels.
bool IsSize(const Expr& e) {
  return !e.Contains(Op::kAxis) && !e.Contains(Op::kLoad) && !e.Contains(Op::kLocal);
}

bool IsSizeTerm(const Monomial& term, Op op) {
  return term.factors.size() == 1 && term.factors[0].Is(op) && IsSize(term.factors[0]);
}

// The kMin or kMax of a size and a constant, if `sum` is a positive multiple of one plus a constant.
std::optional<Expr> OnlyClamp(Op op, const Polynomial& sum) {
  if (sum.terms.size() != 1 || sum.terms[0].coefficient < 0 || !IsSizeTerm(sum.terms[0], op))
    return std::nullopt;
  const Expr& clamp = sum.terms[0].factors[0];
  return clamp.operand(1).AsInt() ? std::optional(clamp) : std::nullopt;
}

// `e` with `clamp` replaced by one of its operands.
Expr WithOperand(const Expr& e, const Expr& clamp, size_t k) {
  return Substitute(e, {clamp}, {clamp.operand(k)});
}

// Undoes one split of a position: (x / c) * c + x % c is x, and (x / c % a) * c + x % c is x % (a * c).
bool Rejoin(Polynomial& sum) {
  for (const Monomial& low : sum.terms) {
    const int64_t c = ConstantDivisor(low, Op::kMod);
    if (c == 0) continue;
    const Expr x = low.factors[0].operand(0);
    for (const Monomial& high : sum.terms) {
      const int64_t a = ConstantDivisor(high, Op::kMod);
      if (high.coefficient != Times(low.coefficient, c) || (a == 0 && !ConstantDivisor(high, Op::kDiv)))
        continue;
      if (high.factors[0] != (a ? x / c % a : x / c)) continue;
      Polynomial change(a ? x % Times(a, c) : x);
      AddTerm(change, low.factors, -1);
      AddTerm(change, high.factors, -c);
      sum.Add(change, low.coefficient);
      return true;
    }
  }
  return false;
}

// Writes a size that was rounded to a multiple as a product: n - n % 4 is n / 4 * 4.
bool RoundToMultiple(Polynomial& sum) {
  for (const Monomial& term : sum.terms) {
    const int64_t c = ConstantDivisor(term, Op::kMod);
    if (c == 0 || sum.terms.size() == 1 || !IsSizeTerm(term, Op::kMod)) continue;
    const Expr x = term.factors[0].operand(0);
    Polynomial zero(x);
    zero.Add(Polynomial(x / c), -c);
    AddTerm(zero, term.factors, -1);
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
        AddTerm(zero, head.factors, -1);
        AddTerm(zero, tail.factors, -1);
        sum.Add(zero, head.coefficient);
        return true;
      }
    }
  }
  return false;
}

// sum == divisor * first + second, where `second` keeps the terms that do not divide.
std::pair<Polynomial, Polynomial> Split(const Polynomial& sum, int64_t divisor) {
  Polynomial quotient;
  Polynomial rest;
  for (const Monomial& term : sum.terms) {
    const bool divides = term.coefficient % divisor == 0;
    (divides ? quotient : rest).terms.push_back({term.factors, term.coefficient / (divides ? divisor : 1)});
  }
  quotient.constant = FloorDiv(sum.constant, divisor);
  rest.constant = FloorMod(sum.constant, divisor);
  return {quotient, rest};
}

Expr DivideByConstant(Op op, const Expr& a, int64_t c) {
  const bool quotient_wanted = op == Op::kDiv;
  const auto [whole, part] = Split(Polynomial(a), c);
  const Expr rest = part.ToExpr();
  if (const int64_t k = FloorDiv(rest.range().min, c); k == FloorDiv(rest.range().max, c)) {
    return quotient_wanted ? whole.ToExpr() + k : rest - Times(k, c);
  }
  // (4 * x + y) / 8 is x / 2 where y < 4.
  for (const Monomial& term : part.terms) {
    const int64_t unit = std::gcd(term.coefficient, c);
    if (unit == 1) continue;
    const auto [coarse, fine] = Split(part, unit);
    if (!Interval{0, unit - 1}.Contains(fine.ToExpr().range())) continue;
    if (quotient_wanted) return whole.ToExpr() + coarse.ToExpr() / (c / unit);
    return coarse.ToExpr() % (c / unit) * unit + fine.ToExpr();
  }
  for (const Monomial& term : part.terms) {
    if (term.coefficient != 1) continue;
    const Expr& inner = term.factors[0];
    const int64_t modulus = ConstantDivisor(term, Op::kMod);
    if (const int64_t divisor = ConstantDivisor(term, Op::kDiv); quotient_wanted && divisor) {
      return whole.ToExpr() + (inner.operand(0) + (rest - inner) * divisor) / Times(divisor, c);
    }
    if (modulus == 0 || modulus % c != 0) continue;
    if (!quotient_wanted) return (rest - inner + inner.operand(0)) % c;
    if (rest == inner) return whole.ToExpr() + inner.operand(0) / c % (modulus / c);
  }
  if (IsSize(rest)) {
    // max(n - 2, 0) / 2 is max(n / 2 - 1, 0).
    if (const std::optional<Expr> clamp = quotient_wanted ? OnlyClamp(Op::kMax, part) : std::nullopt)
      return whole.ToExpr() + Max(WithOperand(rest, *clamp, 0) / c, WithOperand(rest, *clamp, 1) / c);
    // -n / 4 is -((n + 3) / 4), and -(n % 4) % 4 is -n % 4.
    const auto is_negative = [](const Monomial& term) { return term.coefficient < 0; };
    if (quotient_wanted && std::ranges::all_of(part.terms, is_negative))
      return whole.ToExpr() - CeilDiv(-rest, c);
    for (const Monomial& term : part.terms) {
      const int64_t modulus = ConstantDivisor(term, Op::kMod);
      if (quotient_wanted || modulus == 0 || modulus % c != 0) continue;
      Polynomial unreduced = part;
      AddTerm(unreduced, term.factors, -term.coefficient);
      unreduced.Add(Polynomial(term.factors[0].operand(0)), term.coefficient);
      return unreduced.ToExpr() % c;
    }
  }
  return quotient_wanted ? whole.ToExpr() + Raw(op, rest, c) : Raw(op, rest, c);
}

// By a run-time size: (i * n + j) / n is i where j < n. An empty tensor has no positions to get wrong.
Expr DivideBySize(Op op, const Expr& a, const Expr& b) {
  const Polynomial divisor(b);
  const Monomial& lead =
      *std::ranges::max_element(divisor.terms, {}, [](auto& t) { return t.factors.size(); });
  Polynomial quotient;
  for (const Monomial& term : Polynomial(a).terms) {
    if (term.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(term.factors, lead.factors, Before))
      continue;
    Exprs others;
    std::ranges::set_difference(term.factors, lead.factors, std::back_inserter(others), Before);
    AddTerm(quotient, others, term.coefficient / lead.coefficient);
  }
  const Expr rest = a - quotient.ToExpr() * b;
  if (rest == 0 || (Proven(rest >= 0) && Proven(rest < b))) return op == Op::kDiv ? quotient.ToExpr() : rest;
  return Raw(op, a, b);
}

// Values that `factor` stays below (or above), in terms of what it is made of.
Exprs BoundsOf(const Expr& factor, bool upper) {
  if (factor.Is(upper ? Op::kMin : Op::kMax)) return factor.operands();
  if (!upper) return {};
  const bool counts = factor.Is(Op::kAxis) || (factor.Is(Op::kSymbol) && !factor.operands().empty());
  if (counts && !factor.operand(0).AsInt()) {
    // An extent of max(n, 0) has positions only where it is n.
    const Expr& extent = factor.operand(0);
    const bool is_clamped = extent.Is(Op::kMax) && extent.operand(1) == 0;
    return {(is_clamped ? extent.operand(0) : extent) - 1};
  }
  if (factor.Is(Op::kMod) && !factor.operand(1).AsInt() && factor.operand(1).range().min > 0) {
    return {factor.operand(1) - 1};
  }
  return {};
}

// A size with one quotient less, which is negative wherever `e` is: c * (x / c) lies in (x - c, x].
std::optional<Expr> WithoutQuotient(const Expr& e) {
  constexpr int64_t kMostDivisor = 1 << 16;  // So that no coefficient overflows.
  if (!IsSize(e) || !Interval{-kIndexLimit, kIndexLimit}.Contains(e.range())) return std::nullopt;
  for (const Monomial& term : Polynomial(e).terms) {
    const int64_t c = ConstantDivisor(term, Op::kDiv);
    if (c == 0 || c > kMostDivisor) continue;
    const Expr& quotient = term.factors[0];
    const Expr multiple = term.coefficient < 0 ? quotient.operand(0) : quotient.operand(0) - (c - 1);
    return (e - quotient * term.coefficient) * c + multiple * term.coefficient + (c - 1);
  }
  return std::nullopt;
}

// Where intervals cannot tell, replaces one factor by a symbolic bound of it and asks again.
bool NeverNegative(const Expr& e, int depth = 6) {
  if (e.range().min >= 0) return true;
  if (e.range().max < 0 || depth == 0 ||
      !(e.Contains(Op::kSymbol) || e.Contains(Op::kMin) || e.Contains(Op::kMax) || e.Contains(Op::kAxis))) {
    return false;
  }
  for (const Monomial& term : Polynomial(e).terms) {
    if (const int64_t c = ConstantDivisor(term, Op::kDiv);
        c && term.coefficient < 0 && term.coefficient % c == 0) {
      const Expr& quotient = term.factors[0];
      if (NeverNegative(e + (quotient.operand(0) - quotient * c) * (term.coefficient / c), depth - 1))
        return true;
    }
    for (size_t k = 0; k < term.factors.size(); ++k) {
      const Exprs bounds = BoundsOf(term.factors[k], term.coefficient < 0);
      if (bounds.empty()) continue;
      Exprs others = term.factors;
      others.erase(others.begin() + static_cast<ptrdiff_t>(k));
      if (ProductOf(others, 1).range().min < 0) continue;
      return std::ranges::any_of(bounds, [&](const Expr& bound) {
        return NeverNegative(e + (bound - term.factors[k]) * ProductOf(others, term.coefficient), depth - 1);
      });
    }
  }
  const std::optional<Expr> simpler = WithoutQuotient(e);
  return simpler && NeverNegative(*simpler, depth - 1);
}

// kMin or kMax. An inner clamp that the outer one hides is dropped: max(max(n - 2, 0) - 4, 0) is max(n - 6,
// 0).
Expr Extreme(Op op, const Expr& a, const Expr& b) {
  if (Proven(a <= b)) return op == Op::kMin ? a : b;
  if (Proven(b <= a)) return op == Op::kMin ? b : a;
  const std::optional<Expr> inner = b.AsInt() ? OnlyClamp(op, Polynomial(a)) : std::nullopt;
  if (inner && Binary(op, WithOperand(a, *inner, 1), b) == b) return Binary(op, WithOperand(a, *inner, 0), b);
  return Raw(op, a, b);
}

// `difference < 0` or `difference == 0`, with the constant on a side of its own.
Expr Compare(Op op, const Expr& difference) {
  if (NeverNegative(-difference - 1)) return Bool(op == Op::kLt);
  if (NeverNegative(op == Op::kLt ? difference : difference - 1)) return Bool(false);
  const Polynomial sum(difference);
  if (sum.terms.empty()) return Bool(true);
  int64_t step = 0;
  for (const Monomial& term : sum.terms) step = std::gcd(step, term.coefficient);
  if (op == Op::kEq && sum.constant % step != 0) return Bool(false);
  const Expr variable = difference - sum.constant;
  if (sum.terms[0].coefficient > 0) return Intern(op, DType::kBool, {variable, -sum.constant});
  if (op == Op::kEq) return Intern(op, DType::kBool, {-variable, sum.constant});
  return Intern(Op::kLe, DType::kBool, {sum.constant + 1, -variable});
}

}  // namespace

Polynomial::Polynomial(const Expr& index) {
  if (const auto value = index.AsInt()) {
    constant = *value;
  } else if (index.Is(Op::kAdd)) {
    *this = Polynomial(index.operand(0));
    Add(Polynomial(index.operand(1)));
  } else if (index.Is(Op::kMul)) {
    *this = Multiply(Polynomial(index.operand(0)), Polynomial(index.operand(1)));
  } else {
    terms.push_back({{index}, 1});
  }
}

void Polynomial::Add(const Polynomial& other, int64_t scale) {
  for (const Monomial& term : other.terms) AddTerm(*this, term.factors, Times(term.coefficient, scale));
  constant = Plus(constant, Times(other.constant, scale));
}

Expr Polynomial::ToExpr() const {
  Expr sum;
  for (const Monomial& term : terms) {
    const Expr product = ProductOf(term.factors, term.coefficient);
    sum = sum.defined() ? Raw(Op::kAdd, sum, product) : product;
  }
  if (!sum.defined()) return constant;
  return constant == 0 ? sum : Raw(Op::kAdd, sum, constant);
}

Expr IndexBinary(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::kAdd:
    case Op::kSub: {
      Polynomial sum(a);
      sum.Add(Polynomial(b), op == Op::kAdd ? 1 : -1);
      while (Rejoin(sum) || RoundToMultiple(sum) || JoinParts(sum)) {
      }
      return sum.ToExpr();
    }
    case Op::kMul:
      return Multiply(Polynomial(a), Polynomial(b)).ToExpr();
    case Op::kDiv:
    case Op::kMod:
      if (const auto c = b.AsInt()) {
        if (*c < 0) return op == Op::kDiv ? -a / -b : -(-a % -b);
        return *c == 0 ? 0 : DivideByConstant(op, a, *c);
      }
      return DivideBySize(op, a, b);
    case Op::kMin:
    case Op::kMax:
      return Before(a, b) ? Extreme(op, b, a) : Extreme(op, a, b);
    case Op::kEq:
    case Op::kLt:
      return Compare(op, a - b);
    case Op::kLe:
      return Compare(Op::kLt, a - b - 1);
    default:
      return Raw(op, a, b);
  }
}

std::optional<Expr> Coefficient(const Expr& index, const Expr& variable) {
  Polynomial coefficient;
  for (Monomial& term : Polynomial(index).terms) {
    const auto found = std::ranges::find(term.factors, variable);
    const bool linear = found != term.factors.end();
    if (linear) term.factors.erase(found);
    if (std::ranges::any_of(term.factors, [&](const Expr& factor) { return Uses(factor, variable); }))
      return std::nullopt;
    if (linear) AddTerm(coefficient, term.factors, term.coefficient);
  }
  return coefficient.ToExpr();
}

Exprs Conjuncts(const Expr& condition) {
  if (!condition.Is(Op::kAnd)) return Proven(condition) ? Exprs{} : Exprs{condition};
  Exprs all = Conjuncts(condition.operand(0));
  for (Expr& more : Conjuncts(condition.operand(1))) {
    if (std::ranges::find(all, more) == all.end()) all.push_back(std::move(more));
  }
  return all;
}

}  // namespace onnxcc
