// Moves scales out of reductions, so that their terms are integers:
//
//   sum of dequantize(x, s, z) * dequantize(w, t, 0)    becomes    dequantize(sum of (x - z) * w, s * t, 0)
//
// With constant weights, a contraction ends in the normal form that the planner matches dot instructions on:
//
//   sum of select(in bounds, i32(x) - x_zero, 0) * i32(w),  w in i8
//
// A zero point that the weights keep is paid for by a sum of the activations, which all channels share.
#include <algorithm>

#include <bit>
#include <cmath>
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/grid.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

constexpr int64_t kLargestCenteredByte = 255;

struct Scaled {
  Expr integer;
  Expr scale;  // The same over the whole window.
};

int64_t Magnitude(const Expr& integer) { return std::max(-integer.range().min, integer.range().max); }

bool IsZero(const Expr& e) { return e.AsDouble() == 0; }

// The window's axes are numbered from `rank`.
bool VariesInWindow(const Expr& e, int rank) {
  return std::ranges::any_of(Collect(e, Op::kAxis), [&](const Expr& axis) { return axis.payload() >= rank; });
}

// Writes the float `x` as an integer times a scale, if it can.
std::optional<Scaled> Factor(const Expr& x, int rank) {
  if (!VariesInWindow(x, rank)) return Scaled{Const(DType::kI32, 1), x};
  if (x.Is(Op::kDequantize)) {
    if (Bits(x.operand(0).dtype()) > 16 || VariesInWindow(x.operand(1), rank)) return std::nullopt;
    return Scaled{Centered(x.operand(0), x.operand(2)), x.operand(1)};
  }
  if (x.Is(Op::kSelect) && IsZero(x.operand(2))) {
    const auto inside = Factor(x.operand(1), rank);
    if (inside) return Scaled{Select(x.operand(0), inside->integer, 0), inside->scale};
  }
  if (x.Is(Op::kMax) && IsZero(x.operand(0))) {
    const auto inside = Factor(x.operand(1), rank);
    if (inside && IsPositiveLiteral(inside->scale)) return Scaled{Max(0, inside->integer), inside->scale};
  }
  if (x.Is(Op::kMul)) {
    const auto a = Factor(x.operand(0), rank);
    const auto b = Factor(x.operand(1), rank);
    if (a && b) return Scaled{a->integer * b->integer, a->scale * b->scale};
  }
  return std::nullopt;
}

// Weights of the form `i32(element) - zero`.
struct Weights {
  Expr element;
  Expr zero;
};

// A load, inside its bounds, of a constant that holds the constant formula `e`. Nothing if that would be much
// larger.
std::optional<Expr> AsConstantLoad(const Expr& e) {
  constexpr int64_t kMostGrowth = 4;  // ConvTranspose pads its kernel to a multiple of the stride.
  if (e.Is(Op::kLoad) && ConstantOf(e.tensor()) && Proven(InBounds(e.operands(), e.tensor().shape())))
    return e;
  int64_t elements = 0;
  for (const Expr& load : Collect(e, Op::kLoad)) elements += MostElements(load.tensor().shape());
  if (Grid({e}).size() > kMostGrowth * elements) return std::nullopt;
  const Expr table = Compacted(e);
  return table.Is(Op::kLoad) ? std::optional(table) : std::nullopt;
}

// The weights in `factor` as a constant of i8, without a zero point if they fit so. With `keeps_nibbles`, an
// i4 constant that has no zero point stays as it is.
std::optional<Weights> AsSignedBytes(const Expr& factor, int rank, bool keeps_nibbles) {
  const bool centered = factor.Is(Op::kSub) && !VariesInWindow(factor.operand(1), rank);
  Expr wide = centered ? factor.operand(0) : factor;
  Expr zero = centered ? factor.operand(1) : Const(DType::kI32, 0);
  if (!IsFixedFormula(wide)) return std::nullopt;
  if (!IsConstantFormula(wide)) {  // Replaceable, so only the type tells of the values.
    const int shift = RangeOf(DType::kI8).Contains(wide.range()) ? 0 : 128;
    if (!RangeOf(DType::kI8).Contains((wide - shift).range())) return std::nullopt;
    return Weights{Cast(DType::kI8, wide - shift),
                   (IsConstantFormula(zero) ? Compacted(zero) : zero) - shift};
  }
  const bool widened =
      wide.Is(Op::kCast) && IsInteger(wide.operand(0).dtype()) && Bits(wide.operand(0).dtype()) < 32;
  const auto load = AsConstantLoad(widened ? wide.operand(0) : wide);
  if (!load) return std::nullopt;
  if (IsConstantFormula(zero)) zero = Compacted(zero);
  const bool stays = load->dtype() == DType::kI8 || (load->dtype() == DType::kI4 && keeps_nibbles);
  if (stays && IsZero(zero)) return Weights{*load, zero};

  const Tensor& stored = *ConstantOf(load->tensor());
  Ints values = stored.ToInts();
  const auto [least, greatest] = std::ranges::minmax(values);
  if (greatest - least > UINT8_MAX) return std::nullopt;
  const int64_t shift = std::clamp(zero.AsInt().value_or(0), greatest - INT8_MAX, least - INT8_MIN);
  for (int64_t& value : values) value -= shift;
  return Weights{Constant(Tensor::FromInts(DType::kI8, stored.dims(), values))(load->operands()),
                 zero - shift};
}

// The sum of `activation` over the window, computed once for all positions along the axes that it ignores.
// Nothing if there are none, as in a depthwise layer.
std::optional<Expr> SharedSum(const Expr& activation, const Shape& shape, const Shape& window) {
  Shape own = shape;
  const Indices axes = Axes(shape);
  for (size_t k = 0; k < shape.size(); ++k) {
    if (!Uses(activation, axes[k])) own[k] = 1;
  }
  if (own == shape) return std::nullopt;
  return Compute(own, {Accumulator(DType::kI32), activation, window})(Axes(own));
}

// Brings the i32 term of `op` into the normal form. Returns what then stands for the sum.
Expr NormalizeProduct(const Shape& shape, ComputeOp& op) {
  Expr sum = Accumulator(DType::kI32);
  const bool guarded = op.term.Is(Op::kSelect) && IsZero(op.term.operand(2));
  const Expr product = guarded ? op.term.operand(1) : op.term;
  if (!product.Is(Op::kMul)) return sum;
  const size_t side = IsFixedFormula(product.operand(1)) ? 1 : 0;
  Expr activation = product.operand(1 - side);
  if (IsFixedFormula(activation) || Magnitude(activation) > UINT16_MAX + 1) return sum;
  // A depthwise layer has few weights, and no dot instruction to unpack them for.
  const Indices channels = AxesUsed(product.operand(side), Axes(shape));
  const bool is_depthwise = AxesUsed(activation, channels) == channels;
  const auto weights =
      AsSignedBytes(product.operand(side), static_cast<int>(shape.size()), /*keeps_nibbles=*/!is_depthwise);
  if (!weights) return sum;
  if (guarded) activation = Select(op.term.operand(0), activation, 0);
  const auto total = IsZero(weights->zero) ? std::nullopt : SharedSum(activation, shape, op.window);
  op.term = activation * Centered(weights->element, total ? Expr(0) : weights->zero);
  return total ? sum - weights->zero * *total : sum;
}

// The greatest sum of the magnitudes of one channel's weights.
int64_t WeightTotal(const Expr& weight, const Shape& shape, const Shape& window) {
  const Grid channels(AxesUsed(weight, Axes(shape)));
  const Ints totals =
      channels.Evaluate(Abs(Cast(DType::kI64, weight)), Axes(window, static_cast<int>(shape.size())))
          .ToInts();
  return totals.empty() ? 0 : std::ranges::max(totals);
}

// A bound on the sum of an i32 `term` over the window, unless it might overflow. With data of 16 bits the
// types alone would nearly always allow an overflow, so the bound then comes from the actual weights.
std::optional<int64_t> SumMagnitude(const Expr& term, const Shape& shape, const Shape& window) {
  for (size_t side = 0; side < 2 && term.Is(Op::kMul) && StaticDims(window); ++side) {
    const int64_t data = Magnitude(term.operand(1 - side));
    if (!IsConstantFormula(term.operand(side)) || data <= kLargestCenteredByte || data > UINT16_MAX) continue;
    const int64_t total = WeightTotal(term.operand(side), shape, window);
    return total < INT32_MAX / data ? std::optional(total * data) : std::nullopt;
  }
  const int64_t count = std::max<int64_t>(MostElements(window), 1);
  return Magnitude(term) < INT32_MAX / count ? std::optional(Magnitude(term) * count) : std::nullopt;
}

BoundedSum SumIntegers(const Shape& shape, ComputeOp& op) {
  const auto magnitude = SumMagnitude(op.term, shape, op.window);
  const Expr sum = NormalizeProduct(shape, op);
  op.result = Substitute(op.result, {Accumulator(DType::kI32)}, {sum});
  return magnitude ? BoundedSum{sum, *magnitude} : BoundedSum{};
}

// Products of two 16-bit numbers are added in 64 bits, of which the epilogue takes the leading 30.
BoundedSum SumWideProducts(const Scaled& scaled, ComputeOp& op) {
  constexpr int kBits = 30;
  const int64_t term = Magnitude(scaled.integer);
  const int64_t count = MostElements(op.window);
  if (term <= kLargestCenteredByte * kLargestCenteredByte || term > int64_t{1} << kBits ||
      count > INT32_MAX || !op.result.Contains(Op::kQuantize)) {
    return {};
  }
  const int shift = static_cast<int>(std::bit_width(static_cast<uint64_t>(term * count))) - kBits;
  const Expr sum = Cast(DType::kI32, ShiftRight(Accumulator(DType::kI64), std::max(shift, 0)));
  op.term = Cast(DType::kI64, scaled.integer);
  op.result = Substitute(op.result, {Accumulator(DType::kF32)},
                         {Dequantize(sum, scaled.scale * std::ldexp(1, std::max(shift, 0)), 0)});
  return {sum, int64_t{1} << kBits};
}

BoundedSum SumDequantized(const Shape& shape, ComputeOp& op) {
  if (IsTooLargeAsTree(op.term)) return {};
  const auto scaled = Factor(op.term, static_cast<int>(shape.size()));
  if (!scaled || scaled->integer.Is(Op::kConst)) return {};
  if (!SumMagnitude(scaled->integer, shape, op.window)) return SumWideProducts(*scaled, op);
  op.term = scaled->integer;
  op.result = Substitute(op.result, {Accumulator(DType::kF32)},
                         {Dequantize(Accumulator(DType::kI32), scaled->scale, 0)});
  return SumIntegers(shape, op);
}

// Dequantize is monotonic, so it can follow a Max or a Min.
void CompareIntegers(int rank, ComputeOp& op) {
  const bool padded = op.term.Is(Op::kSelect) && op.term.operand(2) == Identity(op.reducer, DType::kF32);
  const Expr real = padded ? op.term.operand(1) : op.term;
  if (!real.Is(Op::kDequantize) || !IsPositiveLiteral(real.operand(1)) ||
      VariesInWindow(real.operand(2), rank))
    return;
  const Expr& q = real.operand(0);
  if (ArithmeticType(q.dtype()) != q.dtype() || Product(op.window).range().min < 1) return;
  op.term = padded ? Select(op.term.operand(0), q, Identity(op.reducer, q.dtype())) : q;
  op.result = Substitute(op.result, {Accumulator(DType::kF32)},
                         {Dequantize(Accumulator(q.dtype()), real.operand(1), real.operand(2))});
}

}  // namespace

BoundedSum ReduceIntegers(const Shape& shape, ComputeOp& op) {
  if (!op.term.defined() || op.reducer == Reducer::kProduct) return {};
  if (op.reducer != Reducer::kSum) {
    CompareIntegers(static_cast<int>(shape.size()), op);
    return {};
  }
  if (op.term.dtype() == DType::kI32) return SumIntegers(shape, op);
  if (op.term.dtype() != DType::kF32 || !op.term.Contains(Op::kDequantize)) return {};
  return SumDequantized(shape, op);
}

}  // namespace onnxcc
