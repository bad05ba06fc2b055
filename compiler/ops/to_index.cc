// Each float subexpression of a size is evaluated exactly, as a fraction with an index for its numerator and
// a constant denominator. Truncating the fraction is then an integer division:
//
//   i64(floor(f32(N) * 0.5))   =>   N / 2
//
// The model computes in floats, so the result must be what floats give. Where their rounding may have crossed
// a whole number, the float expression stays and the fraction only bounds it.
#include "ops/to_index.h"

#include <bit>
#include <cmath>
#include <map>

namespace onnxcc {
namespace {

struct Fraction {
  Expr numerator;
  int64_t denominator = 1;
  bool rounded = false;   // The float may differ from the fraction, but has the same whole part.
  bool doubtful = false;  // Rounding errors have compounded, so even the whole part may differ.
};

// Small enough that f32 arithmetic on sizes is exact, or rounds within the same whole number.
constexpr int64_t kMostDenominator = 1 << 12;

std::optional<Fraction> ConstantFraction(double value) {
  if (!(std::abs(value) <= kIndexLimit)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kMostDenominator; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled)) return Fraction{static_cast<int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

bool IsPowerOfTwo(const Expr& e) {
  return std::has_single_bit(static_cast<uint64_t>(std::abs(e.AsInt().value_or(0))));
}

std::optional<Fraction> Combined(Op op, const Fraction& a, const Fraction& b) {
  const bool rounded = a.rounded || b.rounded;
  const bool doubtful = a.doubtful || b.doubtful || (a.rounded && b.rounded);
  if (op == Op::kMul) {
    return Fraction{a.numerator * b.numerator, a.denominator * b.denominator, rounded,
                    doubtful || (rounded && !IsPowerOfTwo((a.rounded ? b : a).numerator))};
  }
  if (op == Op::kAdd || op == Op::kSub || op == Op::kMin || op == Op::kMax) {
    return Fraction{Binary(op, a.numerator * b.denominator, b.numerator * a.denominator),
                    a.denominator * b.denominator, rounded, doubtful};
  }
  const int64_t divisor = b.numerator.AsInt().value_or(0);
  if (op != Op::kDiv || divisor == 0 || std::abs(divisor) > kIndexLimit) return std::nullopt;
  return Fraction{a.numerator * (divisor < 0 ? -b.denominator : b.denominator),
                  a.denominator * std::abs(divisor), rounded || !IsPowerOfTwo(divisor), doubtful};
}

// `exact` is what `real` truncates to without rounding. If that is in doubt, it only bounds the result.
Expr Whole(const Expr& real, const Expr& exact, bool doubtful) {
  if (!doubtful) return exact;
  const Interval range = exact.range();
  if (range.min <= -kIndexLimit || range.max >= kIndexLimit) return Cast(DType::kIndex, real);
  return Clamp(Cast(DType::kIndex, real), range.min - 1, range.max + 1);
}

using Fractions = std::map<const ExprNode*, Fraction>;

// The exact value of a float expression, given those of its operands.
std::optional<Fraction> FractionOf(const Expr& e, const Fractions& known) {
  if (e.Is(Op::kConst)) return ConstantFraction(*e.AsDouble());
  if (e.Is(Op::kCast) && IsInteger(e.operand(0).dtype())) {
    const Expr whole = ToIndex(e.operand(0));
    const bool may_saturate = whole.range().min <= -kIndexLimit || whole.range().max >= kIndexLimit;
    return may_saturate ? std::nullopt : std::optional(Fraction{whole});
  }
  std::vector<Fraction> operands;
  for (const Expr& operand : e.operands()) {
    if (!known.contains(operand.node())) return std::nullopt;
    operands.push_back(known.at(operand.node()));
  }
  if (operands.size() == 2) return Combined(e.op(), operands[0], operands[1]);
  if (operands.size() != 1) return std::nullopt;
  const auto& [numerator, denominator, rounded, doubtful] = operands[0];
  if (e.Is(Op::kCast)) return operands[0];
  if (e.Is(Op::kNeg)) return Fraction{-numerator, denominator, rounded, doubtful};
  if (e.Is(Op::kFloor)) return Fraction{Whole(e, numerator / denominator, doubtful)};
  if (e.Is(Op::kCeil)) return Fraction{Whole(e, CeilDiv(numerator, denominator), doubtful)};
  return std::nullopt;
}

// Past its significand a float skips whole numbers, and past kIndexLimit an index saturates.
bool IsExact(const Fraction& fraction, DType type) {
  const int64_t most = type == DType::kF32 ? int64_t{1} << 24 : kIndexLimit - 1;
  return fraction.denominator <= kMostDenominator &&
         (fraction.numerator.AsInt() || Interval{-most, most}.Contains(fraction.numerator.range()));
}

// A float expression truncated, by integer arithmetic where that is sure to agree, or undefined.
Expr Truncated(const Expr& real) {
  Fractions known;
  for (const Expr& e : Subexpressions({real})) {
    if (e.dtype() != DType::kF32 && e.dtype() != DType::kF64) continue;
    const std::optional<Fraction> fraction = FractionOf(e, known);
    if (fraction && IsExact(*fraction, e.dtype())) known.emplace(e.node(), *fraction);
  }
  if (!known.contains(real.node())) return {};
  const auto& [numerator, denominator, rounded, doubtful] = known.at(real.node());
  return Whole(real, Select(numerator < 0, CeilDiv(numerator, denominator), numerator / denominator),
               doubtful);
}

}  // namespace

Expr ToIndex(const Expr& e) {
  return Transform(Cast(DType::kIndex, e), [](const Expr& part) {
    const bool truncates = part.Is(Op::kCast) && IsInteger(part.dtype()) && IsFloat(part.operand(0).dtype());
    const Expr whole = truncates ? Truncated(part.operand(0)) : Expr();
    return whole.defined() ? Cast(part.dtype(), whole) : part;
  });
}

}  // namespace onnxcc
