// Softmax between quantised tensors. An element is a whole number of steps below the greatest of its row, so
// a table gives its exponential. With 8 bits, one i32 division then gives its share of their sum:
//
//   exp(x - max x) / sum of exp(x - max x)      becomes      table[top - q] * steps / sum of table[top - q]
//
// With 16 bits or very long rows, the exponential is the product of two tables, and each row has one 64-bit
// division. A softmax is several nodes, which exporters spell in several ways. So the first half of this file
// matches the formula, and proves that the element, the maximum and the sum belong to the same row.
#include <algorithm>
#include <bit>
#include <cmath>

#include <functional>
#include <numbers>
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

constexpr int64_t kDistances = 256;

// `e` in terms of tensors that are not elementwise float formulas.
Expr Expanded(const Expr& e, int depth = 4) {
  return Transform(e, [&](const Expr& part) {
    if (!ElementwiseFormulaBehind(part) || !IsFloat(part.dtype()) || depth == 0) return part;
    return Expanded(ElementOf(*part.tensor().node, part.operands()), depth - 1);
  });
}

// The reduction behind a load, as the formula that loads it sees it.
struct Reduction {
  Expr load;
  const ComputeOp* op;

  const Shape& shape() const { return load.tensor().shape(); }
  // The term at `position` of the window.
  Expr Term(const Indices& position) const {
    return Substitute(Expanded(op->term), Axes(Joined(shape(), op->window)),
                      Joined(load.operands(), position));
  }
  // The same element of a reduction with another term and epilogue.
  Expr With(const Expr& term, const std::function<Expr(const Expr&)>& epilogue = std::identity()) const {
    const OriginScope origins(load.tensor().node->origins);
    return Compute(shape(),
                   {epilogue(Accumulator(term.dtype())), term, op->window, op->reducer})(load.operands());
  }
};

std::optional<Reduction> AsReduction(const Expr& e, Reducer reducer) {
  const auto* op = e.Is(Op::kLoad) ? e.tensor().node->As<ComputeOp>() : nullptr;
  if (op == nullptr || !op->term.defined() || op->reducer != reducer) return std::nullopt;
  if (!Proven(InBounds(e.operands(), e.tensor().shape()))) return std::nullopt;
  return Reduction{e, op};
}

// Exp(Dequantize(q) - Dequantize(top)), where top is a maximum and the parameters are the same.
struct Exponential {
  Expr q;
  Expr scale;
  Reduction top;
};

std::optional<Exponential> AsExponential(const Expr& e) {
  if (!e.Is(Op::kExp) || !e.operand(0).Is(Op::kSub)) return std::nullopt;
  const Expr& real = e.operand(0).operand(0);
  const Expr& shift = e.operand(0).operand(1);
  if (!real.Is(Op::kDequantize) || !shift.Is(Op::kDequantize) ||
      Part(real.operands(), 1) != Part(shift.operands(), 1) || !IsDequantizedElement(real) ||
      !IsPositiveLiteral(real.operand(1))) {
    return std::nullopt;
  }
  const auto top = AsReduction(shift.operand(0), Reducer::kMax);
  if (!top || !top->op->result.Is(Op::kAccumulator)) return std::nullopt;
  return Exponential{real.operand(0), real.operand(1), *top};
}

// Whether `q` is one of the terms of `top`. Its position in the window is sought among its own indices.
bool IsAmongTerms(const Expr& q, const Reduction& top, const Indices& chosen = {}) {
  const Shape& window = top.op->window;
  if (chosen.size() == window.size()) return top.Term(chosen) == q;
  return std::ranges::any_of(Joined(Subexpressions({q}), {0}), [&](const Expr& index) {
    return index.dtype() == DType::kIndex && Proven(InBounds({index}, {window[chosen.size()]})) &&
           IsAmongTerms(q, top, Joined(chosen, {index}));
  });
}

// Whether `sum` adds the exponentials of just the terms of `top`.
bool SumsSameRow(const Reduction& sum, const Reduction& top) {
  if (sum.op->window != top.op->window) return false;
  Indices anywhere;
  for (const Expr& extent : sum.op->window) anywhere.push_back(extent == 1 ? 0 : Counter("r", extent));
  const auto term = AsExponential(sum.Term(anywhere));
  return term && term->top.load == top.load && term->q == top.Term(anywhere);
}

// The numerator and the sum, if `x` is a quotient of them in any spelling.
std::optional<std::pair<Expr, Reduction>> AsShare(const Expr& x) {
  if (!x.Is(Op::kMul) && !x.Is(Op::kDiv)) return std::nullopt;
  const Expr total = Accumulator(DType::kF32);
  for (const Expr& load : Collect(x.operand(1), Op::kLoad)) {
    const auto sum = AsReduction(load, Reducer::kSum);
    if (!sum) continue;
    const Expr divisor = Substitute(x.operand(1), {load}, {sum->op->result});
    if (divisor == (x.Is(Op::kDiv) ? total : 1.0 / total)) return std::pair(x.operand(0), *sum);
  }
  return std::nullopt;
}

// exp(-k * step) for `count` values of k, with `bits` fraction bits.
Value Exponentials(int64_t count, double step, int bits) {
  Ints values;
  for (int64_t k = 0; k < count; ++k)
    values.push_back(std::min<int64_t>(
        std::llround(std::ldexp(std::exp(-static_cast<double>(k) * step), bits)), INT32_MAX));
  return Constant(Tensor::FromInts(DType::kI32, {count}, values));
}

// The parts of a softmax. Both functions give the rounded output without its zero point, or nothing if they
// would not be precise enough.
struct Softmax {
  Exponential own;     // The numerator.
  Exponential summed;  // The term of `sum`.
  Reduction sum;
  double steps;  // The steps of the output from a probability of 0 to one of 1.

  double step() const { return own.scale.AsDouble().value_or(0); }
  int64_t count() const { return MostElements(sum.op->window); }

  std::optional<Expr> InThirtyTwoBits() const {
    // The exponentials have `bits` fraction bits. Their rounding errors must not add up to half a step.
    const int bits = std::min(31 - static_cast<int>(std::bit_width(static_cast<uint64_t>(count()))),
                              28 - std::max(std::ilogb(steps), 0));
    if (!IsByte(own.q.dtype()) ||
        static_cast<double>(count() + 1) * std::max(steps, 1.0) > std::ldexp(1, bits))
      return std::nullopt;
    const Value table = Exponentials(kDistances, step(), bits);
    const auto exponential = [&](const Exponential& e) {
      return table(Cast(DType::kU8, Centered(e.top.load, e.q)));
    };
    const Expr total = sum.With(exponential(summed));
    const Expr in_steps = Binary(Op::kMulHigh, ShiftLeft(exponential(own), 30 - bits),
                                 Const(DType::kI32, std::ldexp(steps, bits + 2)));
    return (in_steps + ShiftRight(total, 1)) / total;
  }

  std::optional<Expr> InSixtyFourBits() const {
    constexpr int kBits = 30;                  // The fraction bits of an exponential.
    const int spare = 27 - std::ilogb(steps);  // The fraction bits of a share.
    if (static_cast<double>(count() + 1) * steps > std::ldexp(1, kBits - 2) || steps < 1 || spare < 4)
      return std::nullopt;
    // Beyond this distance the exponential rounds to zero.
    const double distances =
        std::min(std::ldexp(1, Bits(own.q.dtype())), (kBits + 1) * std::numbers::ln2 / step() + 1);
    const int low_bits = (std::ilogb(distances) + 1) / 2;
    const int64_t high_count = (static_cast<int64_t>(distances) >> low_bits) + 2;
    const Value low = Exponentials(int64_t{1} << low_bits, step(), kBits + 1);
    const Value high = Exponentials(high_count, std::ldexp(step(), low_bits), kBits + 1);
    const auto exponential = [&](const Exponential& e) {
      const Expr distance = Centered(e.top.load, e.q);
      return Binary(Op::kMulHigh, high(Clamp(ShiftRight(distance, low_bits), 0, high_count - 1)),
                    low(distance & ((1 << low_bits) - 1)));
    };
    const Expr whole = ConstBits(DType::kI64, std::llround(std::ldexp(steps, 32 + spare)));
    const Expr inverse = sum.With(Cast(DType::kI64, exponential(summed)),
                                  [&](const Expr& total) { return Cast(DType::kI32, whole / total); });
    return ShiftRight(Binary(Op::kMulHigh, exponential(own), inverse) + (1 << (spare - 1)), spare);
  }
};

}  // namespace

std::optional<Expr> IntegerSoftmax(const Expr& quantize) {
  if (quantize.Contains(Op::kAccumulator)) return std::nullopt;
  const auto share = AsShare(Expanded(quantize.operand(0)));
  const auto own = share ? AsExponential(share->first) : std::nullopt;
  if (!own) return std::nullopt;
  const Reduction& sum = share->second;
  const auto summed = AsExponential(Expanded(sum.op->term));
  if (!summed || !SumsSameRow(sum, own->top) || !IsAmongTerms(own->q, own->top)) return std::nullopt;

  const Softmax softmax{*own, *summed, sum, 1 / quantize.operand(1).AsDouble().value_or(1)};
  std::optional<Expr> rounded = softmax.InThirtyTwoBits();
  if (!rounded) rounded = softmax.InSixtyFourBits();
  if (!rounded) return std::nullopt;
  const Interval bounds = RangeOf(quantize.dtype());
  return Cast(quantize.dtype(),
              Clamp(*rounded + Cast(DType::kI32, quantize.operand(2)), bounds.min, bounds.max));
}

}  // namespace onnxcc
