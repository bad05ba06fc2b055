// Scalar expressions: dimensions, addresses and arithmetic alike.
//
// An Expr is immutable, hash-consed and simplified as it is built, so `==` compares pointers. Eq() builds the
// comparison of two values. Expressions of type kIndex are kept in the normal form of ir/polynomial.h:
//
//   (i * 4 + j) / 4 == i      is true, where j is an Axis of extent 4
//
// An Expr belongs to the thread that made it.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/dtype.h"
#include "ir/scalar.h"

namespace onnxcc {

class Expr;
struct ExprNode;
struct Node;
using Exprs = std::vector<Expr>;
using Shape = Exprs;
using Indices = Exprs;

// A tensor in a Graph: one result of a node. Valid while a graph holds the node.
struct Value {
  const Node* node = nullptr;
  int result = 0;

  bool defined() const { return node != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  Expr dim(int64_t axis) const;  // A negative axis counts from the end.

  // The element at `indices`, or zero outside the shape. Indices of other integer types are cast.
  Expr operator()(const Indices& indices) const;
  template <std::convertible_to<Expr>... Index>
  Expr operator()(const Index&... indices) const;

  bool operator==(const Value&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, Value value) {
    return H::combine(std::move(hash), value.node, value.result);
  }
};
using Values = std::vector<Value>;

class Expr {
 public:
  Expr() = default;
  // Literals are kIndex and f64 constants. Beside an operand of another type they take that type.
  template <std::integral T>
  Expr(T value) : Expr(Literal(static_cast<int64_t>(value))) {}  // NOLINT(google-explicit-constructor)
  Expr(double value);                                            // NOLINT(google-explicit-constructor)
  Expr(bool) = delete;
  explicit Expr(const ExprNode* node);
  Expr(const Expr& other);
  Expr(Expr&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Expr& operator=(Expr other) noexcept;
  ~Expr();

  bool defined() const { return node_ != nullptr; }
  Op op() const;
  bool Is(Op kind) const { return defined() && op() == kind; }
  DType dtype() const;
  int lanes() const;  // 1, except for vectors in a Program.
  const Exprs& operands() const;
  const Expr& operand(size_t k) const { return operands()[k]; }
  Interval range() const;           // The values that an integer or a bool can take.
  int64_t payload() const;          // The Scalar of a kConst; the number of a kAxis, kSymbol or kLocal.
  const std::string& name() const;  // The name of a kSymbol, kLocal or kRuntime.
  Value tensor() const;             // The tensor that a kLoad reads.
  bool Contains(Op kind) const;     // Whether `kind` occurs anywhere inside. It takes constant time.
  const ExprNode* node() const { return node_; }

  std::optional<int64_t> AsInt() const;    // A constant integer or bool.
  std::optional<double> AsDouble() const;  // Any constant.

  bool operator==(const Expr& other) const { return node_ == other.node_; }
  template <typename H>
  friend H AbslHashValue(H hash, const Expr& e) {
    return H::combine(std::move(hash), e.node_);
  }

 private:
  static Expr Literal(int64_t value);
  const ExprNode* node_ = nullptr;
};

template <std::convertible_to<Expr>... Index>
Expr Value::operator()(const Index&... indices) const {
  return (*this)(Indices{Expr(indices)...});
}

std::ostream& operator<<(std::ostream& out, const Expr& e);

// Leaves.
Expr ConstBits(DType type, Scalar value);
Expr Const(DType type, double value);
Expr Bool(bool value);
Expr Lowest(DType type);   // Minus infinity, or the least integer.
Expr Highest(DType type);  // Infinity, or the greatest integer.
// Position `number` of a formula, in [0, extent). Along an extent of 1 it is the constant 0.
Expr Axis(int number, const Expr& extent);
// A new run-time size. Each call gives a distinct symbol.
Expr Symbol(const std::string& name, Interval range);
// A new symbol in [0, extent).
Expr Counter(const std::string& name, const Expr& extent);
// The result of the reduction, inside ComputeOp::result.
Expr Accumulator(DType type);
// An element of the tensor that an UpdateOp is writing.
Expr State(DType type, const Indices& indices);

// Operands have one type. Narrow types are widened for the operation, and the result is narrowed again.
Expr Unary(Op op, const Expr& a);
Expr Binary(Op op, const Expr& a, const Expr& b);
Expr Cast(DType type, const Expr& a);
Expr Bitcast(DType type, const Expr& a);
Expr Select(const Expr& condition, const Expr& a, const Expr& b);
Expr Quantize(const Expr& x, const Expr& scale, const Expr& zero);
Expr Dequantize(const Expr& q, const Expr& scale, const Expr& zero);

inline Expr operator+(const Expr& a, const Expr& b) { return Binary(Op::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return Binary(Op::kSub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return Binary(Op::kMul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return Binary(Op::kDiv, a, b); }
inline Expr operator%(const Expr& a, const Expr& b) { return Binary(Op::kMod, a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return Binary(Op::kAnd, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return Binary(Op::kOr, a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return Binary(Op::kXor, a, b); }
inline Expr operator&&(const Expr& a, const Expr& b) { return a & b; }
inline Expr operator||(const Expr& a, const Expr& b) { return a | b; }
inline Expr operator<(const Expr& a, const Expr& b) { return Binary(Op::kLt, a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return Binary(Op::kLe, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr operator!(const Expr& a) { return Unary(Op::kNot, a); }
inline Expr operator-(const Expr& a) { return Unary(Op::kNeg, a); }
inline Expr Eq(const Expr& a, const Expr& b) { return Binary(Op::kEq, a, b); }
inline Expr Ne(const Expr& a, const Expr& b) { return !Eq(a, b); }
inline Expr IsNan(const Expr& a) { return Ne(a, a); }
inline Expr Min(const Expr& a, const Expr& b) { return Binary(Op::kMin, a, b); }
inline Expr Max(const Expr& a, const Expr& b) { return Binary(Op::kMax, a, b); }
// A NaN in `x` propagates.
inline Expr Clamp(const Expr& x, const Expr& low, const Expr& high) { return Min(high, Max(low, x)); }
inline Expr Pow(const Expr& a, const Expr& b) { return Binary(Op::kPow, a, b); }
inline Expr ShiftLeft(const Expr& a, const Expr& count) { return Binary(Op::kShiftLeft, a, count); }
inline Expr ShiftRight(const Expr& a, const Expr& count) { return Binary(Op::kShiftRight, a, count); }
inline Expr Abs(const Expr& a) { return Unary(Op::kAbs, a); }
inline Expr Floor(const Expr& a) { return Unary(Op::kFloor, a); }
inline Expr Ceil(const Expr& a) { return Unary(Op::kCeil, a); }
inline Expr Round(const Expr& a) { return Unary(Op::kRound, a); }
inline Expr Sqrt(const Expr& a) { return Unary(Op::kSqrt, a); }
inline Expr Exp(const Expr& a) { return Unary(Op::kExp, a); }
inline Expr Log(const Expr& a) { return Unary(Op::kLog, a); }
inline Expr Tanh(const Expr& a) { return Unary(Op::kTanh, a); }
inline Expr Erf(const Expr& a) { return Unary(Op::kErf, a); }
inline Expr CeilDiv(const Expr& a, const Expr& b) { return (a + b - 1) / b; }  // Of indices, b > 0.

// Whether a condition simplified to true. False means "not known".
inline bool Proven(const Expr& condition) { return condition.AsInt() == 1; }

// The same operation on other operands, simplified again.
Expr WithOperands(const Expr& e, const Exprs& operands);

// Rebuilds `e` from the leaves up. `rewrite` sees each distinct subexpression once, with its operands
// already rewritten, and returns it or its replacement. Leaves are not entered. An undefined `e` stays so.
Expr Transform(const Expr& e, const std::function<Expr(const Expr&)>& rewrite);
// Replaces subexpressions, all at once.
Expr Substitute(const Expr& e, const Exprs& from, const Exprs& to);
// `e` where each of `conditions` is known to hold.
inline Expr Assuming(const Exprs& conditions, const Expr& e) {
  return Substitute(e, conditions, Exprs(conditions.size(), Bool(true)));
}
// The distinct subexpressions, operands first.
Exprs Subexpressions(const Exprs& roots);
// The distinct subexpressions of one kind, operands first.
Exprs Collect(const Expr& e, Op kind);
// Whether `part` occurs in `e`. A constant never counts, so no formula uses an axis of extent 1.
bool Uses(const Expr& e, const Expr& part);

}  // namespace onnxcc
