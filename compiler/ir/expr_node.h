// The inside of an Expr, for the files that build expressions.
#pragma once

#include <string>

#include "ir/expr.h"

namespace onnxcc {

struct ExprNode {
  Op op;
  DType dtype;
  Exprs operands;
  // A load keeps the serial of its tensor's node here. The node's address would not do as a key, since
  // another node may take it later.
  int64_t payload = 0;
  Value tensor;
  std::string name;
  int lanes = 1;
  Interval range;  // Given for symbols and locals, derived for the rest.

  uint64_t contents = 0;  // A bit for each Op inside.
  size_t hash = 0;
  mutable int references = 0;
};

// The one Expr with these fields, not simplified.
Expr Intern(ExprNode node);
inline Expr Intern(Op op, DType dtype, Exprs operands) { return Intern({op, dtype, std::move(operands)}); }

// The values that an integer or bool node can take, from those of its operands.
Interval DeriveRange(const ExprNode& node);

// A total order that is the same in every run.
bool Before(const Expr& a, const Expr& b);

}  // namespace onnxcc
