// Expressions as text. The syntax is described in text.h.
#pragma once

#include <functional>
#include <string>

#include "ir/expr.h"

namespace onnxcc {

// How to name the tensors and the symbols of an expression.
struct Spelling {
  std::function<std::string(Value)> tensor;
  std::function<std::string(const Expr&)> symbol;
};

// Shared parts get a name with `let`, so the length is linear in the number of distinct subexpressions.
std::string ExprText(const Expr& e, const Spelling& spelling);

// The shortest text that reads back as the same bits: "3", "0.1", "-inf", "true", or the encoding after "#".
std::string ScalarText(Scalar value, DType type);

// How tightly the infix operators bind.
enum class Binding : uint8_t { kOr, kXor, kAnd, kComparison, kSum, kProduct, kPrefix, kAtom };

struct Infix {
  std::string_view text;
  Op op;
  Binding binding;
};

inline constexpr Infix kInfixes[] = {
    {"|", Op::kOr, Binding::kOr},         {"^", Op::kXor, Binding::kXor},
    {"&", Op::kAnd, Binding::kAnd},       {"==", Op::kEq, Binding::kComparison},
    {"<", Op::kLt, Binding::kComparison}, {"<=", Op::kLe, Binding::kComparison},
    {"+", Op::kAdd, Binding::kSum},       {"-", Op::kSub, Binding::kSum},
    {"*", Op::kMul, Binding::kProduct},   {"/", Op::kDiv, Binding::kProduct},
    {"%", Op::kMod, Binding::kProduct},
};

inline Binding Tighter(Binding binding) { return static_cast<Binding>(static_cast<int>(binding) + 1); }

}  // namespace onnxcc
