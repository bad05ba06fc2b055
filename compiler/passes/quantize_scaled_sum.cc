#include "passes/quantize_scaled_sum.h"

#include "analysis/fixed.h"
#include "analysis/formula.h"

namespace onnxcc {
namespace {

ScaledSum operator+(ScaledSum a, const ScaledSum& b) {
  a.summands.insert(a.summands.end(), b.summands.begin(), b.summands.end());
  a.offset = a.offset + b.offset;
  return a;
}

// The product of two scaled integers without offsets, if it fits 32 bits.
std::optional<ScaledSum> Multiplied(const ScaledSum& a, const ScaledSum& b) {
  const auto is_plain = [](const ScaledSum& x) { return x.summands.size() == 1 && x.offset.AsDouble() == 0; };
  if (!is_plain(a) || !is_plain(b)) return std::nullopt;
  const Summand& x = a.summands[0];
  const Summand& y = b.summands[0];
  if (x.magnitude * y.magnitude > INT32_MAX) return std::nullopt;
  return ScaledSum{{{x.integer * y.integer, x.magnitude * y.magnitude, x.scale * y.scale}}};
}

// The application may give a replaceable bias any value.
Summand ReplaceableBias(const Expr& bias) { return {bias, INT32_MAX, 1.0}; }

// `q - zero`, for a narrow integer, a replaceable bias, or the known sum with or without a bias.
std::optional<ScaledSum> OfInteger(const Expr& q, const Expr& zero, const BoundedSum& known) {
  if (Bits(q.dtype()) <= 16) {
    const bool is_symmetric = q.dtype() == DType::kI16 && zero.AsInt() == 0;
    const int64_t magnitude = is_symmetric ? -INT16_MIN : (int64_t{1} << Bits(q.dtype())) - 1;
    return ScaledSum{{{Centered(q, zero), magnitude, 1.0}}};
  }
  if (!known.sum.defined()) return std::nullopt;
  if (q.dtype() == DType::kI32 && IsReplaceable(q) && IsConstantFormula(zero))
    return ScaledSum{{ReplaceableBias(q)}, -Cast(DType::kF64, zero)};
  if (zero.AsInt() != 0) return std::nullopt;
  const Summand sum{known.sum, known.magnitude, 1.0};
  if (q == known.sum) return ScaledSum{{sum}};
  for (size_t side = 0; side < 2 && q.Is(Op::kAdd); ++side) {
    const Expr& bias = q.operand(1 - side);
    if (q.operand(side) == known.sum && IsConstantFormula(bias))
      return ScaledSum{{sum}, Cast(DType::kF64, bias)};
    if (q.operand(side) == known.sum && IsReplaceable(bias)) return ScaledSum{{sum, ReplaceableBias(bias)}};
  }
  return std::nullopt;
}

// `x` where a condition on integers holds, and zero elsewhere, as in padding.
std::optional<ScaledSum> WhereHolds(const Expr& condition, std::optional<ScaledSum> x) {
  if (!x || x->offset.AsDouble() != 0 || HasFloat(condition)) return std::nullopt;
  for (Summand& summand : x->summands) summand.integer = Select(condition, summand.integer, 0);
  return x;
}

// `x` is a sum, a difference, a product or a quotient.
std::optional<ScaledSum> OfArithmetic(const Expr& x, const BoundedSum& known) {
  const Expr& left = x.operand(0);
  const Expr& right = x.operand(1);
  const std::optional<ScaledSum> a = AsScaledSum(left, known);
  if (!a) return std::nullopt;
  const std::optional<ScaledSum> b = AsScaledSum(right, known);
  if (!b) return std::nullopt;
  if (x.Is(Op::kAdd)) return *a + *b;
  if (x.Is(Op::kSub)) return *a + *b * -1.0;
  if (x.Is(Op::kDiv)) {
    if (!IsConstantFormula(right)) return std::nullopt;
    return *a * (1.0 / Cast(DType::kF64, right));
  }
  if (auto product = Multiplied(*a, *b)) return product;
  if (IsConstantFormula(right)) return *a * right;
  if (IsConstantFormula(left)) return *b * left;
  return std::nullopt;
}

}  // namespace

bool IsReplaceable(const Expr& e) { return IsFixedFormula(e) && !IsConstantFormula(e); }

ScaledSum operator*(ScaledSum a, const Expr& factor) {
  for (Summand& summand : a.summands) summand.scale = summand.scale * Cast(DType::kF64, factor);
  if (a.offset != 0.0) a.offset = a.offset * Cast(DType::kF64, factor);
  return a;
}

std::optional<ScaledSum> AsScaledSum(const Expr& x, const BoundedSum& known) {
  // A quantised constant stays a summand, since as offsets its bytes would take four times the room.
  const bool bytes = x.Is(Op::kDequantize) && IsByte(x.operand(0).dtype()) && !known.sum.defined();
  if (!bytes && IsConstantFormula(x)) return ScaledSum{{}, Cast(DType::kF64, x)};
  if (x.Is(Op::kCast) && x.dtype() == DType::kF32 && !IsFloat(x.operand(0).dtype())) {
    // A comparison that still needs floats is better left to a table.
    const Expr integer = WithIntegerComparisons(x.operand(0));
    return integer.Contains(Op::kDequantize) ? std::nullopt : OfInteger(integer, 0, known);
  }
  if (x.Is(Op::kSelect) && x.operand(2).AsDouble() == 0)
    return WhereHolds(x.operand(0), AsScaledSum(x.operand(1), known));
  if (x.Is(Op::kDequantize) && IsConstantFormula(x.operand(1))) {
    const auto integer = OfInteger(x.operand(0), x.operand(2), known);
    return integer ? std::optional(*integer * x.operand(1)) : std::nullopt;
  }
  if (x.Is(Op::kNeg)) {
    const auto negated = AsScaledSum(x.operand(0), known);
    return negated ? std::optional(*negated * -1.0) : std::nullopt;
  }
  return IsBasicArithmetic(x) ? OfArithmetic(x, known) : std::nullopt;
}

}  // namespace onnxcc
