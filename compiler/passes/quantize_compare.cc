// Dequantize with a positive scale is monotonic, so a comparison of dequantised numbers can be made on the
// integers. ArgMax after a quantised layer then needs no float. A literal becomes the first level that passes
// it:
//
//   dequantize(q, 0.5, 0) < 1.2      becomes      q < 3
#include <algorithm>
#include <cmath>

#include "ir/shape.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

// Whether the dequantised `real` is less than (kLt) or at most (kLe) a literal. The first level for which it
// is not is found by bisection, with the very arithmetic that the floats would have used.
Expr IsBelow(Op relation, const Expr& real, const Expr& limit) {
  const Expr& q = real.operand(0);
  auto [low, high] = RangeOf(q.dtype());
  for (++high; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (Proven(Binary(relation, Substitute(real, {q}, {ConstBits(q.dtype(), middle)}), limit))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return Cast(DType::kI32, q) < low;
}

Expr IsEqualTo(const Expr& real, const Expr& limit) {
  return IsBelow(Op::kLe, real, limit) && !IsBelow(Op::kLt, real, limit);
}

}  // namespace

Expr WithIntegerComparisons(const Expr& formula) {
  if (!formula.defined() || !formula.Contains(Op::kDequantize)) return formula;
  return Transform(formula, [](const Expr& e) {
    if (!IsComparisonOp(e.op())) return e;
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
    if (is_real(a) && is_limit(b)) return e.Is(Op::kEq) ? IsEqualTo(a, b) : IsBelow(e.op(), a, b);
    if (!is_limit(a) || !is_real(b)) return e;
    if (e.Is(Op::kEq)) return IsEqualTo(b, a);
    return !IsBelow(e.Is(Op::kLt) ? Op::kLe : Op::kLt, b, a);
  });
}

}  // namespace onnxcc
