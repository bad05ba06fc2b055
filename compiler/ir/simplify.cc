// The constructors of expressions. Each folds constants, and applies the identities that hold bit for bit in
// its type. So `x + 0` is `x` for an integer, but not for a float, where -0.0 + 0.0 is 0.0. The helpers
// return an undefined Expr where no identity applies. Indices have their own rules, in ir/index_rules.h.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "ir/expr_node.h"
#include "ir/graph.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// Builds the operation, or a constant if its operands are constants or its range has one value.
Expr Make(Op op, DType type, Exprs operands) {
  if (!std::ranges::all_of(operands, [](const Expr& e) { return e.Is(Op::kConst); })) {
    const Expr e = Intern(op, type, std::move(operands));
    return !IsFloat(type) && e.range().min == e.range().max ? ConstBits(type, e.range().min) : e;
  }
  std::array<Scalar, 3> values{};
  std::ranges::transform(operands, values.begin(), &Expr::payload);
  Scalar result = 0;
  Apply(op, operands[0].dtype(), type, std::array<const Scalar*, 3>{values.data(), &values[1], &values[2]},
        {&result, 1});
  return ConstBits(type, result);
}

// Gives a literal the type of the operand beside it.
std::pair<Expr, Expr> Unified(const Expr& a, const Expr& b) {
  if (a.dtype() == b.dtype()) return {a, b};
  const auto literal = [](const Expr& e, DType type) { return e.Is(Op::kConst) && e.dtype() == type; };
  for (DType weak : {DType::kIndex, DType::kF64}) {
    if (literal(b, weak)) return {a, Cast(a.dtype(), b)};
    if (literal(a, weak)) return {Cast(b.dtype(), a), b};
  }
  Invalid("operands of different types: ", a.dtype(), " and ", b.dtype());
}

// The index that an integer was cast from without loss, or a small constant as an index.
Expr AsIndex(const Expr& e) {
  if (!IsInteger(e.dtype()) || !Interval{-kIndexLimit, kIndexLimit}.Contains(e.range())) return {};
  if (e.Is(Op::kConst)) return e.payload();
  return e.Is(Op::kCast) && e.operand(0).dtype() == DType::kIndex && e.range() == e.operand(0).range()
             ? e.operand(0)
             : Expr();
}

// Shape arithmetic arrives as i64. Where it cannot wrap it is done on indices, which have a normal form.
Expr ThroughIndices(Op op, const Expr& a, const Expr& b) {
  const Expr x = AsIndex(a);
  const Expr y = AsIndex(b);
  if (!x.defined() || !y.defined() || !(op <= Op::kMax || IsComparisonOp(op))) return {};
  if ((op == Op::kDiv || op == Op::kMod) && (x.range().min < 0 || y.range().min < 0)) return {};
  return IsComparisonOp(op) ? IndexBinary(op, x, y) : Cast(a.dtype(), IndexBinary(op, x, y));
}

Expr SimplifyFloat(Op op, const Expr& a, const Expr& b) {
  if ((op == Op::kMul || op == Op::kDiv) && b.AsDouble() == 1) return a;
  if (op == Op::kMul && a.AsDouble() == 1) return b;
  if (op == Op::kSub && b == Const(b.dtype(), 0)) return a;
  if (op == Op::kMax && a.AsDouble() == -INFINITY) return b;
  if (op == Op::kMin && a.AsDouble() == INFINITY) return b;
  return {};
}

Expr SimplifyLogic(Op op, const Expr& a, const Expr& b) {
  if (op == Op::kMin || op == Op::kMul) return a && b;
  if (op == Op::kMax || op == Op::kAdd) return a || b;
  if (op != Op::kAnd && op != Op::kOr) return {};
  const int neutral = op == Op::kAnd;
  if (a.AsInt()) return a.AsInt() == neutral ? b : a;
  if (b.AsInt()) return b.AsInt() == neutral ? a : b;
  return a == b ? a : Expr();
}

Expr SimplifyInteger(Op op, const Expr& a, const Expr& b) {
  const bool bitwise = op == Op::kOr || op == Op::kXor;
  const bool shifts = op == Op::kShiftLeft || op == Op::kShiftRight;
  if (b.AsInt() == 0 && (op == Op::kAdd || op == Op::kSub || bitwise || shifts)) return a;
  if (a.AsInt() == 0 && (op == Op::kAdd || bitwise)) return b;
  if (b.AsInt() == 1 && (op == Op::kMul || op == Op::kDiv)) return a;
  if (a.AsInt() == 1 && op == Op::kMul) return b;
  if (op == Op::kMul && (a.AsInt() == 0 || b.AsInt() == 0)) return ConstBits(a.dtype(), 0);
  const Interval x = a.range();
  const Interval y = b.range();
  if (a == b || x.max <= y.min) {
    if (op == Op::kMin || op == Op::kMax) return op == Op::kMin ? a : b;
    if (op == Op::kLe || (op == Op::kEq && a == b)) return Bool(true);
  }
  if (a == b || y.max <= x.min) {
    if (op == Op::kMin || op == Op::kMax) return op == Op::kMin ? b : a;
    if (op == Op::kLt) return Bool(false);
  }
  if (IsComparisonOp(op) && (x.max < y.min || y.max < x.min)) return Bool(op != Op::kEq && x.max < y.min);
  return ThroughIndices(op, a, b);
}

Expr SimplifyBinary(Op op, const Expr& a, const Expr& b) {
  if (IsFloat(a.dtype())) return SimplifyFloat(op, a, b);
  return a.dtype() == DType::kBool ? SimplifyLogic(op, a, b) : SimplifyInteger(op, a, b);
}

void CheckDefinedFor(Op op, DType type) {
  if (IsFloat(type) ? IsIntegerOnlyOp(op) : IsFloatOnlyOp(op))
    Invalid(Name(op), " is not defined for ", type);
}

// Whether a kCast keeps every value that its operand can take.
bool IsLossless(const Expr& cast) {
  const Expr& source = cast.operand(0);
  if (IsFloat(source.dtype()) != IsFloat(cast.dtype())) return false;
  if (IsFloat(source.dtype())) return Bits(cast.dtype()) >= std::max(32, Bits(source.dtype()));
  // No Interval describes a u64.
  return source.dtype() != DType::kU64 && cast.dtype() != DType::kU64 && cast.range() == source.range();
}

// Whether the load already reads zero wherever `condition` fails.
bool GuardsItself(const Expr& load, const Expr& condition) {
  const Exprs own = Conjuncts(InBounds(load.operands(), load.tensor().shape()));
  return std::ranges::all_of(Conjuncts(condition),
                             [&](const Expr& c) { return std::ranges::count(own, c) > 0; });
}

Indices AsIndices(const Indices& indices) {
  Indices cast;
  cast.reserve(indices.size());
  for (const Expr& index : indices) cast.push_back(Cast(DType::kIndex, index));
  return cast;
}

Expr NewSymbol(const std::string& name, Interval range, Exprs extent) {
  static std::atomic<int64_t> count;
  return Intern({.op = Op::kSymbol,
                 .dtype = DType::kIndex,
                 .operands = std::move(extent),
                 .payload = ++count,
                 .name = name,
                 .range = range});
}

}  // namespace

Expr ConstBits(DType type, Scalar value) {
  return Intern({.op = Op::kConst, .dtype = type, .payload = value});
}
Expr Const(DType type, double value) { return ConstBits(type, FromDouble(value, type)); }
Expr Bool(bool value) { return ConstBits(DType::kBool, value); }
Expr Lowest(DType type) { return Const(type, type == DType::kBool ? 0 : -INFINITY); }
Expr Highest(DType type) { return Const(type, INFINITY); }

Expr Axis(int number, const Expr& extent) {
  if (extent == 1) return 0;
  return Intern({.op = Op::kAxis, .dtype = DType::kIndex, .operands = {extent}, .payload = number});
}

Expr Symbol(const std::string& name, Interval range) { return NewSymbol(name, range, {}); }

Expr Counter(const std::string& name, const Expr& extent) {
  return NewSymbol(name, {0, std::max<int64_t>(extent.range().max, 1) - 1}, {extent});
}

Expr Accumulator(DType type) { return Intern(Op::kAccumulator, type, {}); }
Expr State(DType type, const Indices& indices) { return Intern(Op::kState, type, AsIndices(indices)); }

Expr Value::operator()(const Indices& indices) const {
  if (std::ssize(indices) != rank())
    Invalid("expected a tensor of rank ", indices.size(), ", not ", ShapeText(shape()));
  Indices at = AsIndices(indices);
  for (int axis = 0; axis < rank(); ++axis) {
    const Interval range = at[axis].range();
    if (range.max < 0 || std::max<int64_t>(range.min, 0) >= shape()[axis].range().max)
      return ConstBits(dtype(), 0);
  }
  if (const Tensor* tensor = ConstantOf(*this); tensor && StaticDims(at)) {
    return ConstBits(dtype(), tensor->At(Flatten(at, shape()).payload()));
  }
  return Intern({.op = Op::kLoad,
                 .dtype = dtype(),
                 .operands = std::move(at),
                 .payload = node->serial,
                 .tensor = *this});
}

Expr Unary(Op op, const Expr& a) {
  const DType type = a.dtype();
  if (ArithmeticType(type) != type) return Cast(type, Unary(op, Cast(ArithmeticType(type), a)));
  CheckDefinedFor(op, type);
  if (type == DType::kIndex) {
    if (op == Op::kNeg) return a * -1;
    return op == Op::kAbs ? Max(a, -a) : -a - 1;
  }
  if (op == Op::kNeg && AsIndex(a).defined()) return Cast(type, -AsIndex(a));
  if (op == Op::kAbs && IsInteger(type) && !IsSigned(type)) return a;
  if (op == Op::kNot && a.Is(Op::kNot)) return a.operand(0);
  if (op == Op::kNot && (a.Is(Op::kLt) || a.Is(Op::kLe)) && !IsFloat(a.operand(0).dtype())) {
    return Binary(a.Is(Op::kLt) ? Op::kLe : Op::kLt, a.operand(1), a.operand(0));
  }
  return Make(op, type, {a});
}

Expr Binary(Op op, const Expr& a, const Expr& b) {
  const auto [x, y] = Unified(a, b);
  const DType type = x.dtype();
  const DType result = IsComparisonOp(op) ? DType::kBool : type;
  if (const DType wide = ArithmeticType(type); wide != type) {
    return Cast(result, Binary(op, Cast(wide, x), Cast(wide, y)));
  }
  CheckDefinedFor(op, type);
  const bool constant = x.Is(Op::kConst) && y.Is(Op::kConst);
  // Sums and products of constant indices go that way too, since it refuses an overflow where Make() would
  // wrap.
  if (type == DType::kIndex && (!constant || op <= Op::kMul)) return IndexBinary(op, x, y);
  if (!constant) {
    if (Expr simpler = SimplifyBinary(op, x, y); simpler.defined()) return simpler;
  }
  return Make(op, result, {x, y});
}

Expr Cast(DType type, const Expr& a) {
  if (a.dtype() == type) return a;
  if (a.Is(Op::kCast) && IsLossless(a)) {
    // An index that comes back from another type is still clamped to kIndexLimit.
    const Expr& source = a.operand(0);
    const bool saturates = type == DType::kIndex && !Interval{-kIndexLimit, kIndexLimit}.Contains(a.range());
    if (!saturates || source.dtype() != type) return Cast(type, source);
  }
  return Make(Op::kCast, type, {a});
}

Expr Bitcast(DType type, const Expr& a) {
  if (Bits(type) != Bits(a.dtype())) Invalid("cannot reinterpret ", a.dtype(), " as ", type);
  return a.dtype() == type ? a : Make(Op::kBitcast, type, {a});
}

Expr Select(const Expr& condition, const Expr& a, const Expr& b) {
  if (condition.dtype() != DType::kBool) Invalid("a condition must be bool, not ", condition.dtype());
  const auto [x, y] = Unified(a, b);
  if (condition.AsInt() || x == y) return Proven(condition) ? x : y;
  if (x.Is(Op::kLoad) && y == ConstBits(y.dtype(), 0) && GuardsItself(x, condition)) return x;
  if (x.Is(Op::kSelect) && x.operand(2) == y) return Select(condition && x.operand(0), x.operand(1), y);
  if (x.dtype() != DType::kIndex && (x.Is(Op::kCast) || y.Is(Op::kCast)) && AsIndex(x).defined() &&
      AsIndex(y).defined()) {
    return Cast(x.dtype(), Select(condition, AsIndex(x), AsIndex(y)));
  }
  return Make(Op::kSelect, x.dtype(), {condition, x, y});
}

Expr Quantize(const Expr& x, const Expr& scale, const Expr& zero) {
  return Make(Op::kQuantize, zero.dtype(), {Cast(DType::kF32, x), Cast(DType::kF32, scale), zero});
}

Expr Dequantize(const Expr& q, const Expr& scale, const Expr& zero) {
  return Make(Op::kDequantize, DType::kF32, {q, Cast(DType::kF32, scale), Unified(q, zero).second});
}

Expr WithOperands(const Expr& e, const Exprs& operands) {
  const Op op = e.op();
  if (IsBinaryOp(op)) return Binary(op, operands[0], operands[1]);
  if (IsUnaryOp(op)) return Unary(op, operands[0]);
  switch (op) {
    case Op::kLoad:
      return e.tensor()(operands);
    case Op::kCast:
      return Cast(e.dtype(), operands[0]);
    case Op::kBitcast:
      return Bitcast(e.dtype(), operands[0]);
    case Op::kSelect:
      return Select(operands[0], operands[1], operands[2]);
    case Op::kQuantize:
      return Quantize(operands[0], operands[1], operands[2]);
    case Op::kDequantize:
      return Dequantize(operands[0], operands[1], operands[2]);
    case Op::kGuarded:
      if (operands[0].AsInt()) return operands[Proven(operands[0]) ? 1 : 2];
      break;
    default:
      break;
  }
  ExprNode node = *e.node();
  node.operands = operands;
  return Intern(std::move(node));
}

}  // namespace onnxcc
