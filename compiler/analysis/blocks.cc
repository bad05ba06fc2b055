#include "analysis/blocks.h"

namespace onnxcc {
namespace {

bool IsConverted(const Expr& e) { return e.Is(Op::kCast) && IsInteger(e.operand(0).dtype()); }

// A quantised weight before it is scaled.
bool IsCentredCode(const Expr& e) { return IsConverted(e.Is(Op::kSub) ? e.operand(0) : e); }

}  // namespace

std::optional<BlockSum> AsBlockSum(const Expr& term, const Indices& window) {
  if (window.size() < 2 || term.dtype() != DType::kF32 || !term.Is(Op::kMul)) return std::nullopt;
  const Expr& tap = window.back();
  const auto is_scaled = [&](const Expr& e) {
    return e.Is(Op::kMul) && IsCentredCode(e.operand(0)) && Uses(e.operand(0), tap) &&
           !Uses(e.operand(1), tap);
  };
  if (is_scaled(term.operand(1))) {
    const Exprs& weight = term.operand(1).operands();
    return BlockSum{term.operand(0) * weight[0], Const(DType::kF32, 0), weight[1]};
  }
  if (!is_scaled(term) || !IsConverted(term.operand(0)) || term.operand(0).operand(0).dtype() != DType::kI32)
    return std::nullopt;
  BlockSum sum{term.operand(0).operand(0), Const(DType::kI32, 0), term.operand(1)};
  if (sum.term.Is(Op::kAdd) && sum.term.operand(1).Is(Op::kSelect)) {
    const Exprs& first = sum.term.operand(1).operands();
    if (first[0] == Eq(tap, 0) && first[2] == sum.offset && !Uses(first[1], tap))
      sum = {sum.term.operand(0), first[1], sum.scale};
  }
  // The sum of a block must not wrap, where that of the floats would not.
  const Expr most = Cast(DType::kI64, sum.term) * (tap.range().max + 1);
  const bool fits = sum.term.Is(Op::kMul) && Interval{INT32_MIN / 4, INT32_MAX / 4}.Contains(most.range());
  return fits ? std::optional(sum) : std::nullopt;
}

Expr IntegerProductOf(const Expr& term, const Indices& window) {
  const std::optional<BlockSum> blocks = AsBlockSum(term, window);
  return blocks && blocks->term.dtype() == DType::kI32 ? blocks->term : term;
}

Expr TermOf(const BlockSum& sum, const Expr& tap) {
  return Cast(DType::kF32, sum.term + Select(Eq(tap, 0), sum.offset, 0)) * sum.scale;
}

}  // namespace onnxcc
