// A dot instruction knows no zero points. So sum((x - z) * w) becomes sum(x * w) - z * sum(w), where padding
// reads as z. The weights become [..., panel of columns, group of taps, column, tap], with zeros past the
// ends.
#include "plan/dot_packing.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The data of an integer contraction as `Select(inside, bytes - zero, 0)`.
struct IntegerData {
  Expr inside;
  Expr bytes;
  Expr zero;
};

std::optional<IntegerData> AsIntegerData(const ComputeOp& op) {
  const auto factors = FactorsOf(op);
  if (!factors || op.term.dtype() != DType::kI32 || !IsFixedFormula(factors->weight) ||
      !RangeOf(DType::kI8).Contains(factors->weight.range())) {
    return std::nullopt;
  }
  IntegerData data{Bool(true), factors->data, Const(DType::kI32, 0)};
  if (data.bytes.Is(Op::kSelect) && data.bytes.operand(2) == data.zero)
    data = {data.bytes.operand(0), data.bytes.operand(1), data.zero};
  if (data.bytes.Is(Op::kSub) && !data.bytes.operand(1).Contains(Op::kAxis))
    data = {data.inside, data.bytes.operand(0), data.bytes.operand(1)};
  const auto holds = [&](DType type) {
    return RangeOf(type).Contains(data.bytes.range()) && RangeOf(type).Contains(data.zero.range());
  };
  return holds(DType::kI8) || holds(DType::kU8) ? std::optional(data) : std::nullopt;
}

// The same operand, read from a copy that includes the padding. Rows of a window are then plain runs of
// bytes.
Expr FromPaddedCopy(const Expr& operand, const Expr& inside) {
  const Exprs loads = Collect(operand, Op::kLoad);
  if (loads.size() != 1 || inside != InBounds(loads[0].operands(), loads[0].tensor().shape())) return operand;
  const Expr& load = loads[0];
  Indices axes;
  Indices source;
  Indices shifted;
  for (const Expr& index : load.operands()) {
    const Interval range = index.range();
    if (range.min <= -kIndexLimit || range.max >= kIndexLimit) return operand;
    axes.push_back(Axis(kSpareAxes + static_cast<int>(axes.size()), range.max - range.min + 1));
    source.push_back(axes.back() + range.min);
    shifted.push_back(index - range.min);
  }
  const Expr element =
      Substitute(operand, {inside, load}, {InBounds(source, load.tensor().shape()), load.tensor()(source)});
  const bool small = Product(ExtentsOf(axes)).range().max <= 2 * Product(load.tensor().shape()).range().max;
  if (!small || AxesUsed(element, axes).size() != Collect(element, Op::kAxis).size()) return operand;
  return Substitute(Tabulate(element, axes), axes, shifted);
}

// A table of `term` summed over the window, along those axes of the result that it uses.
Expr WindowSums(const Node& reduction, const Expr& term) {
  const Indices used = AxesUsed(term, Axes(reduction.value().shape()));
  const auto at = [&](const Indices& i, const Indices& r) {
    return Substitute(term, Joined(used, WindowAxes(reduction)), Joined(i, r));
  };
  return Folded(Sum(ExtentsOf(used), reduction.As<ComputeOp>()->window, at))(used);
}

// Whether `even + 256 * odd` always fits 16 bits, and 256 times a column's sum always fits 32. The first
// fails only for a weight of -128. The second holds if the weights of either sign add up to less than 2^15,
// since an activation spans less than 256.
bool CanFoldColumns(const Node& reduction, const Expr& weight) {
  constexpr int64_t kLimit = 1 << 15;
  if (!IsConstantFormula(weight)) return false;
  const Expr w = Cast(DType::kI64, weight);
  return std::ranges::all_of(Exprs{Max(w, 0), Select(w < -127, kLimit, Max(-w, 0))}, [&](const Expr& term) {
    const Expr sums = WindowSums(reduction, term);
    const Tensor* table = sums.Is(Op::kLoad) ? ConstantOf(sums.tensor()) : nullptr;
    return (table ? std::ranges::max(table->ToInts()) : sums.range().max) < kLimit;
  });
}

class DotPacker {
 public:
  DotPacker(const Node& reduction, const Tiling& tiling, const Target& target)
      : reduction_(reduction),
        op_(*reduction.As<ComputeOp>()),
        tiling_(tiling),
        dot_(*tiling.dot),
        target_(target),
        outputs_(Axes(reduction.value().shape())),
        window_(WindowAxes(reduction)),
        column_(tiling.vector_axis == kNoAxis ? 0 : outputs_[tiling.vector_axis]),
        weight_(FactorsOf(op_)->weight) {}

  ComputeOp Pack() const {
    const IntegerData data = AsIntegerData(op_).value();
    const bool fits = RangeOf(dot_.activation).Contains(data.bytes.range()) &&
                      RangeOf(dot_.activation).Contains(data.zero.range());
    const int shift = fits ? 0 : IsSigned(dot_.activation) ? -128 : 128;
    Expr operand = Select(data.inside, Cast(dot_.activation, data.bytes + shift),
                          Cast(dot_.activation, data.zero + shift));
    // Runs shorter than a vector are slow to pad and convert one by one, and RAM is not short here.
    const bool short_runs =
        !window_.empty() && Uses(data.inside, window_.back()) && op_.window.back().payload() < dot_.lanes;
    if (short_runs && target_.l2_bytes > 0) operand = FromPaddedCopy(operand, data.inside);

    ComputeOp packed = op_;
    packed.term = Cast(DType::kI32, operand) * PackedWeight();
    packed.result = ResultWithout(data.zero + shift);
    return packed;
  }

 private:
  bool PairsColumns() const { return tiling_.weight_word != WeightWord::kFourTaps; }

  // The place of a tap within its group, and the other way round. A dual MAC takes the taps of one half from
  // every other byte of a word of four taps, and from neighbours in a word of two columns.
  Expr Reordered(const Expr& tap) const {
    if (!dot_.dual_mac || tiling_.interleaved != PairsColumns()) return tap;
    return tap % 2 * 2 + tap / 2;
  }

  // As an i32, and zero past the ends.
  Expr WeightAt(const Expr& column, const Expr& tap) const {
    const Expr element =
        Substitute(weight_, Joined(window_, {column_}), Joined(Unflatten(tap, op_.window), {column}));
    return Select(tap < Product(op_.window) && column < Columns(), element, 0);
  }

  Expr Columns() const { return column_.Is(Op::kAxis) ? column_.operand(0) : 1; }

  // Two columns make one 16-bit element of the table, whose low byte is the even one.
  Expr PackedWeight() const {
    const bool folded = tiling_.weight_word == WeightWord::kFoldedColumns;
    const int together = PairsColumns() ? 2 : 1;
    const int width = tiling_.width();
    const Indices parts = Axes(
        {CeilDiv(Columns(), width), CeilDiv(Product(op_.window), dot_.depth), width / together, dot_.depth},
        kSpareAxes);
    const Expr column = parts[0] * width + parts[2] * together;
    const Expr tap = parts[1] * dot_.depth + Reordered(parts[3]);
    const Expr first = WeightAt(column, tap);
    const Expr element =
        PairsColumns() ? Cast(DType::kI16, WeightAt(column + 1, tap) * 256 + (folded ? first : first & 255))
                       : Cast(DType::kI8, first);
    Indices others = AxesUsed(weight_, outputs_);
    std::erase(others, column_);
    const Expr k = Flatten(window_, op_.window);
    const Expr stored =
        Substitute(Tabulate(element, Joined(others, parts)), parts,
                   {column_ / width, k / dot_.depth, column_ % width / together, Reordered(k % dot_.depth)});
    if (!PairsColumns()) return Cast(DType::kI32, stored);
    const Expr odd = ShiftRight(Cast(DType::kI32, stored) + (folded ? 128 : 0), 8);
    return Select(Eq(column_ % 2, 0), Cast(DType::kI32, Cast(DType::kI8, stored)), odd);
  }

  // The result, from a sum whose activations are too large by `zero`.
  Expr ResultWithout(const Expr& zero) const {
    if (zero.AsInt() == 0) return op_.result;
    const Expr accumulator = Accumulator(DType::kI32);
    const Expr biased = BiasedSum(op_.result, IsFixedFormula);
    Expr offset = -zero * WindowSums(reduction_, weight_);
    if (biased.defined()) offset = offset + biased.operand(1);
    if (IsFixedFormula(offset)) offset = Tabulate(offset, AxesUsed(offset, outputs_));
    return Substitute(op_.result, {biased.defined() ? biased : accumulator}, {accumulator + offset});
  }

  const Node& reduction_;
  const ComputeOp& op_;
  const Tiling& tiling_;
  const Dot& dot_;
  const Target& target_;
  Indices outputs_;
  Indices window_;
  Expr column_;
  Expr weight_;
};

}  // namespace

DotUse DotUseOf(const Node& reduction, const Target& target) {
  const ComputeOp& op = *reduction.As<ComputeOp>();
  if (!AsIntegerData(op) || !StaticDims(op.window)) return DotUse::kNone;
  const bool folds =
      std::ranges::any_of(target.dots, &Dot::dual_mac) && CanFoldColumns(reduction, FactorsOf(op)->weight);
  return folds ? DotUse::kFoldedWeights : DotUse::kAnyWeights;
}

ComputeOp PackForDot(const Node& reduction, const Tiling& tiling, const Target& target) {
  return DotPacker(reduction, tiling, target).Pack();
}

}  // namespace onnxcc
