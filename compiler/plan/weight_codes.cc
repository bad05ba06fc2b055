// A quantised weight is `f32(code - zero) * scale`. A scale that is the same along the whole window moves to
// the epilogue. One that holds for a block of taps splits the window into blocks, whose sums lowering scales
// once. Codes of 4 or 2 bits go into words, with consecutive taps side by side, so that a vector of words
// gives one tap of many columns by two shifts:
//
//   f32(bytes[n, k / 2] >> k % 2 * 4 & 15) - 8    becomes    f32(words[n, k / 8] << 28 - k % 8 * 4 >> 28)
#include "plan/weight_codes.h"

#include <algorithm>

#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

constexpr int kWordBits = 32;

// `f32(integer) * scale`.
struct ScaledInteger {
  Expr integer;
  Expr scale;
};

std::optional<ScaledInteger> AsScaledInteger(const Expr& e) {
  if (!e.Is(Op::kDequantize) || Bits(e.operand(0).dtype()) > 8) return std::nullopt;
  return ScaledInteger{Cast(DType::kI32, e.operand(0)) - Cast(DType::kI32, e.operand(2)), e.operand(1)};
}

// The bits of the narrowest field that holds every value of `code`, if 2 or 4 will do. The field is
// signed if any value is negative.
std::optional<int> FieldBits(const Expr& code) {
  const Interval range = code.range();
  for (const int bits : {2, 4}) {
    const int64_t count = int64_t{1} << bits;
    if ((range.min < 0 ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1}).Contains(range))
      return bits;
  }
  return std::nullopt;
}

// The same i32 from a table of words along `tap`. `axes` are all those of the formula.
Expr FromWords(const Expr& code, int bits, const Expr& tap, const Indices& axes) {
  const int fields = kWordBits / bits;
  const Expr number = Axis(kSpareAxes, CeilDiv(tap.operand(0), fields));
  Expr word = Const(DType::kI32, 0);
  for (int k = 0; k < fields; ++k) {
    const Expr position = number * fields + k;
    const Expr field =
        Select(position < tap.operand(0), Substitute(code, {tap}, {position}), 0) & ((1 << bits) - 1);
    word = word | ShiftLeft(field, k * bits);
  }
  Indices layout = AxesUsed(code, axes);
  std::erase(layout, tap);
  const Expr table = Tabulate(word, Joined(layout, {number}));
  const Expr stored = number.Is(Op::kAxis) ? Substitute(table, {number}, {tap / fields}) : table;
  const Expr shift = tap % fields * bits;
  if (code.range().min >= 0) return ShiftRight(stored, Cast(DType::kI32, shift)) & ((1 << bits) - 1);
  return ShiftRight(ShiftLeft(stored, Cast(DType::kI32, kWordBits - bits - shift)), kWordBits - bits);
}

// The same integer from words of narrow codes, or else from bytes. A zero point that is the same for all
// weights is taken off when compiling, if the codes stay as narrow.
Expr WithStoredCodes(const Expr& integer, const Expr& tap, const Indices& axes) {
  const bool subtracts = integer.Is(Op::kSub);
  const bool folds = !subtracts || integer.operand(1).Is(Op::kConst);
  Exprs codes;
  if (folds) codes.push_back(integer);
  if (subtracts) codes.push_back(integer.operand(0));
  for (const Expr& code : codes) {
    const std::optional<int> bits = FieldBits(code);
    if (bits && Uses(code, tap)) return Substitute(integer, {code}, {FromWords(code, *bits, tap, axes)});
  }
  if (!subtracts || !folds || !RangeOf(DType::kI8).Contains(integer.range()) ||
      !WorthTabulating(integer, axes))
    return integer;
  return Cast(DType::kI32, Tabulate(Cast(DType::kI8, integer), AxesUsed(integer, axes)));
}

// Splits the innermost axis of the window where `scale` changes, if it does so at even intervals.
ComputeOp WithWindowOfBlocks(ComputeOp op, int rank, const Expr& scale) {
  const Indices window = Axes(op.window, rank);
  const int64_t block = SplitFactor({scale}, window.back());
  if (block == 1) return op;
  op.window = Joined(Without(op.window, std::ssize(window) - 1), {op.window.back() / block, block});
  const Indices parts = Part(Axes(op.window, rank), std::ssize(window) - 1);
  op.term = Substitute(op.term, {window.back()}, {parts[0] * block + parts[1]});
  return op;
}

}  // namespace

ComputeOp WithIntegerBlocks(ComputeOp op, int rank) {
  const auto factors = FactorsOf(op);
  if (!factors || op.window.size() < 2 || !StaticDims(op.window) || !IsFixedFormula(factors->weight))
    return op;
  const auto data = AsScaledInteger(factors->data);
  const auto weight = AsScaledInteger(factors->weight);
  if (!data || !weight) return op;
  const Indices window = Axes(op.window, rank);
  const Expr term = Cast(DType::kF32, data->integer * weight->integer) * (data->scale * weight->scale);
  if (AsBlockSum(term, window)) op.term = term;
  return op;
}

ComputeOp WithUnpackableWeights(ComputeOp op, int rank, const Target& target) {
  const auto weight_of = [](const ComputeOp& product) {
    const auto factors = FactorsOf(product);
    return factors && IsFixedFormula(factors->weight) ? AsScaledInteger(factors->weight) : std::nullopt;
  };
  if (!target.HasShuffles() || !weight_of(op) || !StaticDims(op.window)) return op;
  op = WithWindowOfBlocks(op, rank, weight_of(op)->scale);
  const std::optional<ScaledInteger> weight = weight_of(op);
  if (!weight) return op;
  const Indices window = Axes(op.window, rank);
  Indices axes = Collect(op.term, Op::kAxis);
  std::ranges::sort(axes, {}, &Expr::payload);
  const Expr data = FactorsOf(op)->data;
  const Expr integer = WithStoredCodes(weight->integer, window.back(), axes);
  // Both are small, so the difference is the same in floats.
  const Expr real = integer.Is(Op::kSub)
                        ? Cast(DType::kF32, integer.operand(0)) - Cast(DType::kF32, integer.operand(1))
                        : Cast(DType::kF32, integer);
  if (AxesUsed(weight->scale, window).empty()) {
    const Expr sum = Accumulator(DType::kF32);
    return {Substitute(op.result, {sum}, {sum * weight->scale}), data * real, op.window};
  }
  op.term = data * (real * weight->scale);
  return op;
}

}  // namespace onnxcc
