#include "analysis/arithmetic.h"

#include <algorithm>

#include "support/text.h"

namespace onnxcc {

bool HasVectorForm(const Expr& e) {
  const auto in_lanes = [](const Expr& value) {
    if (IsFloat(value.dtype())) return value.dtype() == DType::kF32;
    return Bits(value.dtype()) >= 8 &&
           RangeOf(DType::kI32)
               .Contains(value.dtype() == DType::kIndex ? value.range() : RangeOf(value.dtype()));
  };
  const auto half = [](const Expr& value) {
    return value.dtype() == DType::kF16 || value.dtype() == DType::kBF16;
  };
  // A 16-bit float is carried as its encoding.
  if (e.Is(Op::kLoad) || e.Is(Op::kElement) || e.Is(Op::kGuarded) || e.Is(Op::kSelect))
    return in_lanes(e) || half(e);
  if (e.Is(Op::kCast) && half(e.operand(0))) return e.dtype() == DType::kF32;
  if (e.Is(Op::kCast) && half(e)) return e.operand(0).dtype() == DType::kF32;
  if (!in_lanes(e) || !std::ranges::all_of(e.operands(), in_lanes)) return false;
  const bool real = IsFloat(e.dtype());
  switch (e.op()) {
    case Op::kDiv:
      return real;
    case Op::kCast:
      return real || !IsFloat(e.operand(0).dtype()) || Bits(e.dtype()) < 32;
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
      return e.op() < Op::kSin || e.op() > Op::kAtanh;
  }
}

Expr VectorObstacle(const Expr& term, const Expr& axis) {
  const DType type = term.dtype();
  for (const Expr& e : Subexpressions({term})) {
    if (e.dtype() != DType::kIndex && !HasVectorForm(e) && Uses(e, axis)) return e;
  }
  const bool fits_lane =
      type == DType::kF32 || (IsInteger(type) && RangeOf(DType::kI32).Contains(RangeOf(type)));
  return fits_lane ? Expr() : term;
}

std::string DescribeOperation(const Expr& e) {
  if (e.Is(Op::kLoad) || e.Is(Op::kElement) || e.Is(Op::kGuarded)) return Cat("this access to ", e.dtype());
  if (e.Is(Op::kCast)) return Cat("a cast from ", e.operand(0).dtype(), " to ", e.dtype());
  const DType type = e.operands().empty() ? e.dtype() : e.operands().back().dtype();
  return Cat(Name(e.op()), " of ", type);
}

int ArithmeticCost(const Expr& e) {
  int cost = 0;
  for (const Expr& part : Subexpressions({e})) {
    if (part.op() < Op::kAdd || part.op() > Op::kDequantize || part.dtype() == DType::kIndex ||
        part.operand(0).dtype() == DType::kIndex)
      continue;
    if (part.Is(Op::kPow) || (part.op() >= Op::kExp && part.op() <= Op::kAtanh)) {
      cost += 16;
    } else if (part.Is(Op::kDiv) || part.Is(Op::kSqrt) || part.Is(Op::kQuantize)) {
      cost += 6;
    } else if (!(part.Is(Op::kCast) && IsInteger(part.dtype())) &&
               !(part.Is(Op::kSelect) && !part.operand(0).Contains(Op::kLoad))) {
      ++cost;
    }
  }
  return cost;
}

}  // namespace onnxcc
