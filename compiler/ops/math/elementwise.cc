// Arithmetic, comparison and logic, element by element.
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

using Expectation = Value (*)(Value);
using Pairwise = std::function<Expr(const Expr&, const Expr&)>;

Value AnyType(Value x) { return x; }

// Before opset 7 the second operand may be aligned with `axis` of the first, and not with its end.
Value SecondOperand(const OnnxNode& node) {
  const Value b = node[1];
  if (node.version >= 7) return b;
  const int64_t spare = node[0].rank() - b.rank();
  const int64_t axis = node.Int("axis", spare);
  if (!node.Flag("broadcast") || axis == spare) return b;
  const int64_t trailing = spare - NormalAxis(axis, node[0].rank());
  if (trailing < 0) Invalid("the shape ", ShapeText(b.shape()), " does not fit at axis ", axis);
  return Reshape(b, Joined(b.shape(), Shape(trailing, 1)));
}

Value Pair(const OnnxNode& node, Expectation expect, const Pairwise& f) {
  ExpectSameType(expect(node[0]), node[1]);
  return Map(node[0], SecondOperand(node), f);
}

auto OfOne(Op op, Expectation expect = ExpectFloat) {
  return
      [=](const OnnxNode& node) { return Map(expect(node[0]), [&](const Expr& x) { return Unary(op, x); }); };
}

auto OfTwo(Op op, Expectation expect = ExpectNumber) {
  return [=](const OnnxNode& node) {
    return Pair(node, expect, [&](const Expr& a, const Expr& b) { return Binary(op, a, b); });
  };
}

auto OfTwoSwapped(Op op) {
  return [=](const OnnxNode& node) {
    return Pair(node, ExpectNumber, [&](const Expr& a, const Expr& b) { return Binary(op, b, a); });
  };
}

Outputs Total(const OnnxNode& node) {
  Value total = node[0];
  for (size_t k = 1; k < node.inputs.size(); ++k) total = total + node[k];
  return total;
}

Outputs MeanOfInputs(const OnnxNode& node) { return ExpectFloat(Total(node)[0].tensor) / node.inputs.size(); }

// A NaN on either side propagates.
auto Extreme(Op op) {
  return [=](const OnnxNode& node) {
    Value best = ExpectNumber(node[0]);
    for (size_t k = 1; k < node.inputs.size(); ++k) {
      ExpectSameType(best, node[k]);
      best = Map(best, node[k], [&](Expr a, Expr b) {
        if (b.Is(Op::kConst)) std::swap(a, b);
        return IsFloat(a.dtype()) ? Select(IsNan(a), a, Binary(op, a, b)) : Binary(op, a, b);
      });
    }
    return best;
  };
}

// `known` is the value of `y`, if that is one constant. Common powers need no call of pow().
Expr Power(const Expr& x, const Expr& y, std::optional<double> known) {
  if (known == 1) return x;
  if (known == 2) return x * x;
  if (known == 3) return x * x * x;
  if (known == 4) return (x * x) * (x * x);
  if (!IsFloat(x.dtype())) return Pow(Cast(DType::kF64, x), Cast(DType::kF64, y));
  // Unlike the root, the power of -0 is +0, and that of minus infinity is infinity.
  if (known == 0.5) return Select(Eq(x, Lowest(x.dtype())), -x, Sqrt(x) + 0.0);
  if (known == -0.5 || known == -1 || known == -2) return 1 / Power(x, y, -*known);
  return Pow(x, Cast(x.dtype(), y));
}

Outputs PowOperator(const OnnxNode& node) {
  const DType type = ExpectNumber(node[0]).dtype();
  const Value exponent = ExpectNumber(SecondOperand(node));
  std::optional<double> known;
  if (Product(exponent.shape()).AsInt() == 1) {
    if (const std::optional<Tensor> only = TryKnownTensor(exponent)) known = only->Double(0);
  }
  return Map(node[0], exponent, [&](const Expr& x, const Expr& y) {
    return Cast(type, Power(Cast(ArithmeticType(type), x), y, known));
  });
}

// The remainders of run-time sizes, computed as indices. The remainder of an index has the sign of the
// divisor already, so padding to a multiple, n + -n % 4, simplifies to a product. The general formula has to
// correct the sign, which would hide that.
std::optional<Value> RemaindersOfSizes(Value a, Value b) {
  if (!IsInteger(a.dtype()) || a.dtype() != b.dtype()) return std::nullopt;
  const Shape shape = BroadcastShapes({a.shape(), b.shape()});
  std::optional<Exprs> rests = TryKnownElements(BroadcastTo(a, shape));
  if (!rests || StaticDims(*rests)) return std::nullopt;
  const std::optional<Exprs> divisors = TryKnownElements(BroadcastTo(b, shape));
  const auto is_unsaturated = [](const Expr& e) {
    return Interval{1 - kIndexLimit, kIndexLimit - 1}.Contains(e.range());
  };
  if (!divisors || !std::ranges::all_of(Joined(*rests, *divisors), is_unsaturated)) return std::nullopt;
  std::ranges::transform(*rests, *divisors, rests->begin(), std::modulus());
  return Reshape(Cast(a.dtype(), VectorOf(*rests)), shape);
}

Outputs Mod(const OnnxNode& node) {
  const bool sign_of_dividend = node.Flag("fmod");
  if (const auto rests = sign_of_dividend ? std::nullopt : RemaindersOfSizes(node[0], node[1])) return *rests;
  return Pair(node, ExpectNumber, [&](const Expr& a, const Expr& b) {
    const Expr rest = a % b;
    if (sign_of_dividend) return rest;
    const Expr floored = Select((rest < 0 && b > 0) || (rest > 0 && b < 0), rest + b, rest);
    if (!IsFloat(a.dtype())) return floored;
    return Select(b < 0, -Abs(floored), Abs(floored));  // A zero has the sign of the divisor too.
  });
}

Outputs BitShift(const OnnxNode& node) {
  if (!node.HasAttribute("direction")) Invalid("the attribute 'direction' is missing");
  return Pair(node, ExpectInteger,
              node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? ShiftLeft : ShiftRight);
}

Outputs Reciprocal(const OnnxNode& node) {
  return Map(ExpectFloat(node[0]), [](const Expr& x) { return 1 / x; });
}

Outputs Sign(const OnnxNode& node) {
  return Map(ExpectNumber(node[0]), [](const Expr& x) {
    return Select(x > 0, Const(x.dtype(), 1), Select(x < 0, -Const(x.dtype(), 1), x));
  });
}

Outputs ErrorFunction(const OnnxNode& node) {
  const DType type = ExpectNumber(node[0]).dtype();
  return Map(node[0],
             [&](const Expr& x) { return Cast(type, Erf(IsFloat(type) ? x : Cast(DType::kF32, x))); });
}

Outputs IsInf(const OnnxNode& node) {
  const Expr negative = Bool(node.Flag("detect_negative", true));
  const Expr positive = Bool(node.Flag("detect_positive", true));
  const DType type = ArithmeticType(ExpectFloat(node[0]).dtype());
  return Map(node[0], [&](const Expr& x) {
    return (negative && Eq(Cast(type, x), Lowest(type))) || (positive && Eq(Cast(type, x), Highest(type)));
  });
}

Outputs Where(const OnnxNode& node) {
  ExpectSameType(node[1], node[2]);
  return Map(Values{ExpectBool(node[0]), node[1], node[2]},
             [](const Exprs& e) { return Select(e[0], e[1], e[2]); });
}

// A bound of Clip, which is undefined where the node has none.
Expr ClipBound(const OnnxNode& node, std::string_view name, size_t input) {
  if (node.version < 11) return node.HasAttribute(name) ? Const(node[0].dtype(), node.Float(name)) : Expr();
  if (!node.Has(input)) return {};
  ExpectSameType(node[0], node[input]);
  return OnlyElement(node[input], name);
}

Outputs Clip(const OnnxNode& node) {
  const Expr low = ClipBound(node, "min", 1);
  const Expr high = ClipBound(node, "max", 2);
  return Map(ExpectNumber(node[0]), [&](const Expr& x) {
    const Expr raised = low.defined() ? Max(low, x) : x;
    return high.defined() ? Min(high, raised) : raised;
  });
}

}  // namespace

Operators ElementwiseOperators() {
  return {
      {"Abs", 1, OfOne(Op::kAbs, ExpectNumber)},
      {"Acos", 7, OfOne(Op::kAcos)},
      {"Acosh", 9, OfOne(Op::kAcosh)},
      {"Add", 1, OfTwo(Op::kAdd)},
      {"And", 1, OfTwo(Op::kAnd, ExpectBool)},
      {"Asin", 7, OfOne(Op::kAsin)},
      {"Asinh", 9, OfOne(Op::kAsinh)},
      {"Atan", 7, OfOne(Op::kAtan)},
      {"Atanh", 9, OfOne(Op::kAtanh)},
      {"BitShift", 11, BitShift},
      {"BitwiseAnd", 18, OfTwo(Op::kAnd, ExpectInteger)},
      {"BitwiseNot", 18, OfOne(Op::kNot, ExpectInteger)},
      {"BitwiseOr", 18, OfTwo(Op::kOr, ExpectInteger)},
      {"BitwiseXor", 18, OfTwo(Op::kXor, ExpectInteger)},
      {"Ceil", 1, OfOne(Op::kCeil)},
      {"Clip", 1, Clip},
      {"Cos", 7, OfOne(Op::kCos)},
      {"Cosh", 9, OfOne(Op::kCosh)},
      {"Div", 1, OfTwo(Op::kDiv)},
      {"Equal", 1, OfTwo(Op::kEq, AnyType)},
      {"Erf", 9, ErrorFunction},
      {"Exp", 1, OfOne(Op::kExp)},
      {"Expm1", 29, OfOne(Op::kExpm1)},
      {"Floor", 1, OfOne(Op::kFloor)},
      {"Greater", 1, OfTwoSwapped(Op::kLt)},
      {"GreaterOrEqual", 12, OfTwoSwapped(Op::kLe)},
      {"IsInf", 10, IsInf},
      {"IsNaN", 9, [](const OnnxNode& node) { return Map(ExpectFloat(node[0]), IsNan); }},
      {"Less", 1, OfTwo(Op::kLt)},
      {"LessOrEqual", 12, OfTwo(Op::kLe)},
      {"Log", 1, OfOne(Op::kLog)},
      {"Log1p", 29, OfOne(Op::kLog1p)},
      {"Max", 1, Extreme(Op::kMax)},
      {"Mean", 1, MeanOfInputs, Operator::kWidened},
      {"Min", 1, Extreme(Op::kMin)},
      {"Mod", 10, Mod},
      {"Mul", 1, OfTwo(Op::kMul)},
      {"Neg", 1, OfOne(Op::kNeg, ExpectNumber)},
      {"Not", 1, OfOne(Op::kNot, ExpectBool)},
      {"Or", 1, OfTwo(Op::kOr, ExpectBool)},
      {"Pow", 1, PowOperator},
      {"Reciprocal", 1, Reciprocal},
      {"Round", 11, OfOne(Op::kRound)},
      {"Sign", 9, Sign},
      {"Sin", 7, OfOne(Op::kSin)},
      {"Sinh", 9, OfOne(Op::kSinh)},
      {"Sqrt", 1, OfOne(Op::kSqrt)},
      {"Sub", 1, OfTwo(Op::kSub)},
      {"Sum", 1, Total, Operator::kWidened},
      {"Tan", 7, OfOne(Op::kTan)},
      {"Tanh", 1, OfOne(Op::kTanh)},
      {"Where", 9, Where},
      {"Xor", 1, OfTwo(Op::kXor, ExpectBool)},
  };
}

}  // namespace onnxcc
