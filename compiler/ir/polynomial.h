// The normal form of index expressions: a sum of products with integer coefficients. The factors are axes,
// symbols, and whatever else is not a sum or a product, such as `i / 4` or `min(n, 8)`. Terms and factors are
// sorted, so two spellings of one polynomial become the same Expr:
//
//   (j + 1) * 2 + i - j      becomes      i + j + 2
//
// ir/index_rules.h lists the rules for division, remainder and comparison.
#pragma once

#include <optional>
#include <vector>

#include "ir/expr.h"

namespace onnxcc {

struct Polynomial {
  struct Monomial {
    Exprs factors;  // Sorted, and not empty.
    int64_t coefficient;
  };

  Polynomial() = default;
  explicit Polynomial(const Expr& index);
  // Adds `other * scale`.
  void Add(const Polynomial& other, int64_t scale = 1);
  // Adds the product of `coefficient` and the sorted `factors`.
  void AddTerm(Exprs factors, int64_t coefficient);
  Expr ToExpr() const;

  std::vector<Monomial> terms;  // Sorted.
  int64_t constant = 0;
};

// `op` on two indices, in normal form.
Expr IndexBinary(Op op, const Expr& a, const Expr& b);

// The `c` with `index == c * variable + rest`, where neither `c` nor `rest` uses the variable.
std::optional<Expr> Coefficient(const Expr& index, const Expr& variable);

// The operands of a chain of `&&`. None for `true`.
Exprs Conjuncts(const Expr& condition);
// The `&&` of all conditions, which undoes Conjuncts().
inline Expr AllOf(const Exprs& conditions) {
  Expr all = Bool(true);
  for (const Expr& condition : conditions) all = all && condition;
  return all;
}

}  // namespace onnxcc
