#include "analysis/arithmetic.h"

#include <algorithm>

#include "support/text.h"

namespace onnxcc {

namespace {

// The longest stride at which picking lanes from whole vectors beats loading them one by one.
constexpr int64_t kLongestPermutedStride = 4;

// Whether a lane of the target's vectors can hold the value.
bool FitsLane(const Expr& value, const Target& target) {
  const DType type = value.dtype();
  if (HasWideLanes(type)) return target.shuffles != Shuffles::kNone;
  if (IsFloat(type)) return type == DType::kF32;
  return Bits(type) >= 8 &&
         RangeOf(DType::kI32).Contains(type == DType::kIndex ? value.range() : RangeOf(type));
}

bool HasVectorCast(DType from, DType to) {
  if (to == DType::kBool) return true;
  if (from == DType::kF64) return to == DType::kF32;
  if (from == DType::kI64) return !IsFloat(to);
  return !(from == DType::kF32 && to == DType::kI64);
}

// The operations other than casts on lanes of 64 bits.
bool HasWideForm(Op op, DType type) {
  constexpr Op kOfBoth[] = {Op::kAdd, Op::kSub, Op::kNeg, Op::kMin, Op::kMax, Op::kEq, Op::kLt, Op::kLe};
  constexpr Op kOfDoubles[] = {Op::kMul, Op::kDiv, Op::kAbs, Op::kSqrt, Op::kExp, Op::kTanh};
  if (type == DType::kI64 && (op == Op::kAnd || op == Op::kNot)) return true;
  return std::ranges::count(kOfBoth, op) > 0 ||
         (type == DType::kF64 && std::ranges::count(kOfDoubles, op) > 0);
}

// The instructions of one operation, without those of its operands.
int OwnCost(const Expr& e) {
  constexpr int kTranscendentalCost = 16;
  constexpr int kDivisionCost = 6;
  const bool is_arithmetic = e.op() >= Op::kAdd && e.op() <= Op::kDequantize;
  if (!is_arithmetic || e.dtype() == DType::kIndex || e.operand(0).dtype() == DType::kIndex) return 0;
  if (IsTranscendentalOp(e.op())) return kTranscendentalCost;
  if (e.Is(Op::kDiv) || e.Is(Op::kSqrt) || e.Is(Op::kQuantize)) return kDivisionCost;
  const bool casts_to_integer = e.Is(Op::kCast) && IsInteger(e.dtype());
  const bool selects_by_position = e.Is(Op::kSelect) && !e.operand(0).Contains(Op::kLoad);
  return casts_to_integer || selects_by_position ? 0 : 1;
}

}  // namespace

bool HasVectorForm(const Expr& e, const Target& target) {
  const auto fits = [&](const Expr& value) { return FitsLane(value, target); };
  // A 16-bit float is carried as its encoding.
  if (e.Is(Op::kLoad) || e.Is(Op::kElement) || e.Is(Op::kGuarded) || e.Is(Op::kSelect))
    return fits(e) || IsHalf(e.dtype());
  if (e.Is(Op::kCast) && IsHalf(e.operand(0).dtype())) return e.dtype() == DType::kF32;
  if (e.Is(Op::kCast) && IsHalf(e.dtype())) return e.operand(0).dtype() == DType::kF32;
  if (!fits(e) || !std::ranges::all_of(e.operands(), fits)) return false;
  if (e.Is(Op::kCast)) return HasVectorCast(e.operand(0).dtype(), e.dtype());
  if (e.Is(Op::kBitcast) && e.dtype() == DType::kI64) return true;
  for (const Expr& operand : e.operands()) {
    if (HasWideLanes(operand.dtype())) return HasWideForm(e.op(), operand.dtype());
  }
  switch (e.op()) {
    case Op::kDiv:
      return IsFloat(e.dtype());
    case Op::kQuantize:
      return Bits(e.dtype()) < 32;
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return Interval{0, 31}.Contains(e.operand(1).range());
    case Op::kMod:
    case Op::kPow:
    case Op::kState:
    case Op::kRuntime:
      return false;
    default:
      // The hyperbolic functions other than tanh are scalar.
      return e.op() < Op::kSinh || e.op() > Op::kAtanh;
  }
}

Expr VectorObstacle(const Expr& term, const Expr& axis, const Target& target) {
  for (const Expr& e : Subexpressions({term})) {
    if (e.dtype() != DType::kIndex && Uses(e, axis) && !HasVectorForm(e, target)) return e;
  }
  const bool accumulates =
      term.dtype() != DType::kI64 && term.dtype() != DType::kBool && FitsLane(term, target);
  return accumulates ? Expr() : term;
}

bool IsPermutedStride(const std::optional<Expr>& stride, DType type, const Target& target) {
  const int64_t step = std::abs(stride.value_or(0).AsInt().value_or(0));
  return target.shuffles == Shuffles::kPermutes && !HasWideLanes(type) && step > 0 &&
         step <= kLongestPermutedStride;
}

std::string DescribeOperation(const Expr& e) {
  if (e.Is(Op::kLoad) || e.Is(Op::kElement) || e.Is(Op::kGuarded)) return Cat("this access to ", e.dtype());
  if (e.Is(Op::kCast)) return Cat("a cast from ", e.operand(0).dtype(), " to ", e.dtype());
  const DType type = e.operands().empty() ? e.dtype() : e.operands().back().dtype();
  return Cat(Name(e.op()), " of ", type);
}

int ArithmeticCost(const Expr& e) {
  int cost = 0;
  for (const Expr& part : Subexpressions({e})) cost += OwnCost(part);
  return cost;
}

}  // namespace onnxcc
