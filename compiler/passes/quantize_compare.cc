// Dequantize never falls, so a comparison of dequantised numbers can be made on the integers. ArgMax after a
// quantised layer then needs no float.
#include <algorithm>
#include <cmath>

#include "ir/shape.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

// `real` op `limit`, or the other way round.
Expr AgainstLiteral(Op op, const Expr& real, const Expr& limit, bool limit_is_first) {
  const Expr& q = real.operand(0);
  const auto first_level_beyond = [&](Op relation) {
    auto [low, high] = RangeOf(q.dtype());
    for (++high; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (Proven(Binary(relation, Substitute(real, {q}, {ConstBits(q.dtype(), middle)}), limit))) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const Expr below = Cast(DType::kI32, q) < first_level_beyond(Op::kLt);
  const Expr at_most = Cast(DType::kI32, q) < first_level_beyond(Op::kLe);
  if (op == Op::kEq) return at_most && !below;
  if (limit_is_first) return op == Op::kLt ? !at_most : !below;
  return op == Op::kLt ? below : at_most;
}

}  // namespace

Expr WithIntegerComparisons(const Expr& formula) {
  if (!formula.defined() || !formula.Contains(Op::kDequantize)) return formula;
  return Transform(formula, [](const Expr& e) {
    if (!e.Is(Op::kLt) && !e.Is(Op::kLe) && !e.Is(Op::kEq)) return e;
    const auto is_real = [](const Expr& x) {
      // With such a scale, different levels stay different and finite.
      const double scale = IsDequantizedElement(x) ? x.operand(1).AsDouble().value_or(0) : 0;
      return scale > 1e-30 && scale < 1e30;
    };
    const auto is_limit = [](const Expr& x) { return !std::isnan(x.AsDouble().value_or(NAN)); };
    const Expr& a = e.operand(0);
    const Expr& b = e.operand(1);
    if (is_real(a) && is_real(b) && Part(a.operands(), 1) == Part(b.operands(), 1))
      return Binary(e.op(), a.operand(0), b.operand(0));
    if (is_real(a) && is_limit(b)) return AgainstLiteral(e.op(), a, b, false);
    return is_limit(a) && is_real(b) ? AgainstLiteral(e.op(), b, a, true) : e;
  });
}

}  // namespace onnxcc
