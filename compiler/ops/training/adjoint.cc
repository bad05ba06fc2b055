// A scatter becomes a sum by solving each index for one axis of the domain. The axes that are left over are
// the window of the sum. For the input of a convolution, j = o + k gives o = j - k and a sum over k.
//
// A stride is peeled off like a digit. With j = 2 * o + k, write k = 2 * high + low: then low = j % 2 and
// o = j / 2 - high. The sum is computed over the digits j / 2 and j % 2, where its loads are affine and no
// term is wasted, and a copy interleaves them. Groups of channels are digits in the same way.
//
// Indices that cannot be solved, such as those from the data, are left to an additive Update.
#include "ops/training/adjoint.h"

#include <algorithm>
#include <numeric>

#include "ops/algebra.h"

namespace onnxcc {
namespace {

struct Variable {
  Expr value;
  Expr extent;
  int64_t capacity() const { return extent.range().max; }
};
using Variables = std::vector<Variable>;

Variable NewVariable(const Expr& extent) { return {extent == 1 ? Expr(0) : Counter("v", extent), extent}; }

bool UsesAny(const Expr& e, const Variables& variables) {
  return std::ranges::any_of(variables,
                             [&](const Variable& v) { return !v.value.Is(Op::kConst) && Uses(e, v.value); });
}

Exprs Column(const Variables& variables, Expr Variable::*member) {
  Exprs column;
  for (const Variable& v : variables) column.push_back(v.*member);
  return column;
}

// The loads that `e` is a product of, constants aside. Nothing if it is anything else.
std::optional<Exprs> LoadedFactors(const Expr& e) {
  if (e.Is(Op::kConst)) return Exprs{};
  if (e.Is(Op::kLoad)) return Exprs{e};
  if (e.Is(Op::kCast) || e.Is(Op::kNeg)) return LoadedFactors(e.operand(0));
  if (!e.Is(Op::kMul)) return std::nullopt;
  const std::optional<Exprs> a = LoadedFactors(e.operand(0));
  const std::optional<Exprs> b = LoadedFactors(e.operand(1));
  return a && b ? std::optional(Joined(*a, *b)) : std::nullopt;
}

// Whether `term` is zero anyway when `v` leaves its extent, because one of its loads then leaves its tensor.
bool VanishesOutside(const Expr& term, const Variable& v) {
  for (const Expr& load : LoadedFactors(term).value_or(Exprs{})) {
    for (size_t k = 0; k < load.operands().size(); ++k) {
      if (load.operand(k) == v.value && load.tensor().shape()[k] == v.extent) return true;
    }
  }
  return false;
}

// An index that is linear in the unknowns: `rest` plus the sum of coefficient * unknown.
struct Linear {
  struct Term {
    Variable unknown;
    int64_t coefficient;
  };
  std::vector<Term> terms;
  Expr rest;

  // The greatest common divisor of the coefficients other than 1. That of no numbers is 0.
  int64_t Stride() const {
    int64_t stride = 0;
    for (const Term& term : terms)
      stride = term.coefficient == 1 ? stride : std::gcd(stride, term.coefficient);
    return stride;
  }

  // The unknowns of coefficient 1, the widest first.
  Variables Units() const {
    Variables units;
    for (const Term& term : terms) {
      if (term.coefficient == 1) units.push_back(term.unknown);
    }
    std::ranges::stable_sort(units, std::greater(), &Variable::capacity);
    return units;
  }

  bool IsWidest(const Variable& v) const {
    return std::ranges::all_of(terms,
                               [&](const Term& term) { return term.unknown.capacity() <= v.capacity(); });
  }
};

class Solver {
 public:
  Solver(const Shape& domain, Indices indices, Expr term)
      : indices_(std::move(indices)), term_(std::move(term)) {
    for (const Expr& axis : Axes(domain)) {
      if (axis.Is(Op::kAxis)) Replace(axis, NewUnknown(domain[axis.payload()]));
    }
    while (SplitDividedUnknown()) continue;
  }

  // Undefined if an index cannot be solved.
  Value Solve(const Shape& shape) {
    const Indices positions = Axes(shape);
    for (size_t k = 0; k < shape.size(); ++k) {
      if (!SolveIndex(k, {positions[k], shape[k]}, std::ssize(digits_))) return {};
    }
    for (const Variable& v : solved_) {
      if (!VanishesOutside(term_, v)) guard_ = guard_ && InBounds({v.value}, {v.extent});
    }
    const Exprs variables = Joined(Column(digits_, &Variable::value), Column(unknowns_, &Variable::value));
    const Value sum = Sum(Column(digits_, &Variable::extent), Column(unknowns_, &Variable::extent),
                          [&](const Indices& i, const Indices& r) {
                            return Substitute(Select(guard_, term_, 0), variables, Joined(i, r));
                          });
    return sum.shape() == shape && readers_ == positions ? sum : Compute(shape, ComputeOp{sum(readers_)});
  }

 private:
  Expr NewUnknown(const Expr& extent) {
    const Variable v = NewVariable(extent);
    if (!v.value.Is(Op::kConst)) unknowns_.push_back(v);
    return v.value;
  }

  // Adds an axis to the sum, at `place`. The result reads it at `reader.value`.
  Expr NewDigit(const Variable& reader, int64_t place) {
    readers_ = Inserted(readers_, place, reader.value);
    return digits_.insert(digits_.begin() + place, NewVariable(reader.extent))->value;
  }

  void Replace(const Expr& from, const Expr& to) {
    const auto replace = [&](Expr& e) { e = Substitute(e, {from}, {to}); };
    std::ranges::for_each(indices_, replace);
    for (Variable& v : solved_) replace(v.value);
    replace(term_);
    replace(guard_);
    std::erase_if(unknowns_, [&](const Variable& v) { return v.value == from; });
  }

  // Like Replace, where `value` might leave the extent of `unknown`.
  void Eliminate(const Variable& unknown, const Expr& value) {
    solved_.push_back(unknown);
    const Expr from = unknown.value;
    Replace(from, value);
  }

  void Split(const Variable& unknown, int64_t base, const Expr& low) {
    Eliminate(unknown, NewUnknown(CeilDiv(unknown.extent, base)) * base + low);
  }

  // An unknown that is divided by a constant makes way for its quotient and remainder.
  bool SplitDividedUnknown() {
    for (const Expr& e : Subexpressions(indices_)) {
      if (!e.Is(Op::kDiv) && !e.Is(Op::kMod)) continue;
      const auto found = std::ranges::find(unknowns_, e.operand(0), &Variable::value);
      const int64_t base = e.operand(1).AsInt().value_or(0);
      if (found == unknowns_.end() || base < 2 || base >= found->capacity()) continue;
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list grows.
      const Variable unknown = *found;
      Split(unknown, base, NewUnknown(base));
      return true;
    }
    return false;
  }

  std::optional<Linear> AsLinear(const Expr& index) const {
    Linear linear{{}, index};
    for (const Variable& v : unknowns_) {
      if (!Uses(index, v.value)) continue;
      const auto slope = (Substitute(index, {v.value}, {1}) - Substitute(index, {v.value}, {0})).AsInt();
      if (!slope) return std::nullopt;
      linear.terms.push_back({v, *slope});
      linear.rest = linear.rest - v.value * *slope;
    }
    return UsesAny(linear.rest, unknowns_) ? std::nullopt : std::optional(linear);
  }

  // Makes index `k` equal to `target.value`, a formula over the axes of the result.
  bool SolveIndex(size_t k, const Variable& target, int64_t place) {
    const std::optional<Linear> linear = AsLinear(indices_[k]);
    if (!linear) return false;
    if (linear->terms.empty()) {
      guard_ = guard_ && Eq(NewDigit(target, place), indices_[k]);
      return true;
    }
    // An unknown with a negative coefficient is counted backwards, which makes the coefficient positive.
    for (const auto& [unknown, coefficient] : linear->terms) {
      if (coefficient > 0) continue;
      Replace(unknown.value, unknown.extent - 1 - NewUnknown(unknown.extent));
      return SolveIndex(k, target, place);
    }
    const int64_t stride = linear->Stride();
    const Variables units = linear->Units();
    const bool can_peel = stride > 1 && units.size() < 2 && !UsesAny(linear->rest, digits_);
    // Solving for the widest unknown leaves the smallest window, as in a dilated convolution.
    if (!units.empty() && (!can_peel || (units[0].capacity() > stride && linear->IsWidest(units[0])))) {
      Eliminate(units[0], NewDigit(target, place) - (indices_[k] - units[0].value));
      return true;
    }
    if (!can_peel) return false;

    const Expr shifted = target.value - linear->rest;
    const Expr low = NewDigit({shifted % stride, units.empty() ? 1 : Min(units[0].extent, stride)}, place);
    if (!units.empty()) Split(units[0], stride, low);
    indices_[k] = (indices_[k] - linear->rest - low) / stride;
    Expr greatest = indices_[k];
    for (const Variable& v : unknowns_) greatest = Substitute(greatest, {v.value}, {v.extent - 1});
    return SolveIndex(k, {shifted / stride, Max(greatest + 1, 0)}, place);
  }

  Indices indices_;
  Expr term_;
  Expr guard_ = Bool(true);
  Variables unknowns_;  // What is left of the domain.
  Variables solved_;    // Former unknowns, whose values must stay within their extents.
  Variables digits_;    // The axes of the sum.
  Indices readers_;     // For each of those, the position at which the result reads it.
};

}  // namespace

Value ScatterSum(const Shape& shape, const Shape& domain, const Indices& indices, const Expr& term) {
  const Value zeros = Full(shape, Const(term.dtype(), 0));
  if (Product(domain) == 0 || Product(shape) == 0) return zeros;
  if (const Value sum = Solver(domain, indices, term).Solve(shape); sum.defined()) return sum;
  return Update(zeros, domain, [&](const Indices&) {
    return Write{indices, State(term.dtype(), indices) + term};
  });
}

}  // namespace onnxcc
