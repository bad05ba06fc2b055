// A dot instruction knows no zero points, and takes bytes of one signedness. So both factors are shifted into
// its ranges, and
//
//   sum((x - zx) * (w - zw))    becomes    sum(x * w) - zx * sum(w) - zw * sum(x - zx)
//
// where padding reads as zx. The sums run over the window, or over each of its blocks. The weights become
// [..., panel of columns, group of taps, column, tap], with zeros past the ends. Those that come from the run
// are packed by it.
#include "plan/dot_packing.h"

#include <algorithm>

#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// A factor of an integer contraction as `Select(inside, bytes - zero, 0)`.
struct IntegerFactor {
  Expr inside;
  Expr bytes;
  Expr zero;  // The same for all the taps of one sum.

  // The same factor with `bytes` in the range of `type`.
  IntegerFactor ShiftedInto(DType type) const {
    const Interval own = bytes.range();
    const Interval wanted = RangeOf(type);
    const int64_t shift = std::clamp<int64_t>(0, wanted.min - own.min, wanted.max - own.max);
    return {inside, bytes + shift, zero + shift};
  }
};

IntegerFactor AsIntegerFactor(const Expr& e, const Indices& taps) {
  IntegerFactor factor{Bool(true), e, Const(DType::kI32, 0)};
  if (e.Is(Op::kSelect) && e.operand(2) == factor.zero) factor = {e.operand(0), e.operand(1), factor.zero};
  if (factor.bytes.Is(Op::kSub) && AxesUsed(factor.bytes.operand(1), taps).empty())
    factor = {factor.inside, factor.bytes.operand(0), factor.bytes.operand(1)};
  return factor;
}

bool SpansAtMost(const Expr& e, DType type) {
  return e.range().max - e.range().min <= RangeOf(type).max - RangeOf(type).min;
}

struct IntegerProduct {
  IntegerFactor data;
  IntegerFactor weight;
  Indices taps;  // The axes of one sum: the window, or the innermost of it.
  std::optional<BlockSum> blocks;
  bool wide_data;  // The data has 16 bits.
};

std::optional<IntegerProduct> AsIntegerProduct(const Node& reduction) {
  ComputeOp op = *reduction.As<ComputeOp>();
  const Indices window = WindowAxes(reduction);
  const std::optional<BlockSum> blocks = AsBlockSum(op.term, window);
  if (blocks) op.term = blocks->term;
  const auto factors = FactorsOf(op);
  if (!factors || op.term.dtype() != DType::kI32 || (blocks && blocks->offset.AsInt() != 0))
    return std::nullopt;
  const Indices taps = blocks ? Indices{window.back()} : window;
  const IntegerFactor data = AsIntegerFactor(factors->data, taps);
  IntegerFactor weight{Bool(true), factors->weight, Const(DType::kI32, 0)};
  if (!RangeOf(DType::kI8).Contains(weight.bytes.range()) ||
      (blocks && !SpansAtMost(weight.bytes, DType::kU4)))
    weight = AsIntegerFactor(factors->weight, taps);
  const auto holds = [&](DType type) {
    return RangeOf(type).Contains(data.bytes.range()) && RangeOf(type).Contains(data.zero.range());
  };
  const bool wide = !holds(DType::kI8) && !holds(DType::kU8);
  const bool data_fits = !wide || (holds(DType::kI16) && !blocks && IsFixedFormula(weight.bytes));
  const bool weights_fit = SpansAtMost(weight.bytes, DType::kI8) && Proven(weight.inside);
  if (!data_fits || !weights_fit || (!blocks && data.zero.Contains(Op::kAxis))) return std::nullopt;
  return IntegerProduct{data, weight, taps, blocks, wide};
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

// A table of `term` summed over `taps`, along those other axes of the reduction that it uses.
Expr SumsOver(const Node& reduction, const Expr& term, const Indices& taps) {
  Indices used = AxesUsed(term, AllAxes(reduction));
  std::erase_if(used, [&](const Expr& axis) { return std::ranges::count(taps, axis) > 0; });
  const auto at = [&](const Indices& i, const Indices& r) {
    return Substitute(term, Joined(used, taps), Joined(i, r));
  };
  return Folded(Sum(ExtentsOf(used), ExtentsOf(taps), at))(used);
}

// Whether `even + 256 * odd` always fits 16 bits, and 256 times a column's sum always fits 32. The first
// fails only for a weight of -128. The second holds if the weights of either sign add up to less than 2^15,
// since an activation spans less than 256.
bool CanFoldColumns(const Node& reduction, const Expr& weight) {
  constexpr int64_t kLimit = 1 << 15;
  if (!IsConstantFormula(weight)) return false;
  const Expr w = Cast(DType::kI64, weight);
  return std::ranges::all_of(Exprs{Max(w, 0), Select(w < -127, kLimit, Max(-w, 0))}, [&](const Expr& term) {
    const Expr sums = SumsOver(reduction, term, WindowAxes(reduction));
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
        product_(AsIntegerProduct(reduction).value()),
        weight_(product_.weight.ShiftedInto(dot_.weight)) {}

  ComputeOp Pack() const {
    const IntegerFactor& given = product_.data;
    const bool fits = RangeOf(dot_.activation).Contains(given.bytes.range()) &&
                      RangeOf(dot_.activation).Contains(given.zero.range());
    const int to_other_signedness = IsSigned(dot_.activation) ? -128 : 128;
    const int shift = fits ? 0 : to_other_signedness;
    const IntegerFactor data{given.inside, given.bytes + shift, given.zero + shift};
    const Expr term = Cast(DType::kI32, Activation(data)) * PackedWeight();
    ComputeOp packed = op_;
    if (product_.blocks) {
      packed.term = TermOf({term, InPanels(Offset(data)), InPanels(product_.blocks->scale)}, window_.back());
    } else {
      packed.term = term;
      packed.result = ResultWith(Offset(data));
      // A dual MAC takes each nibble as 16 times its value.
      if (const Expr sum = Accumulator(DType::kI32); dot_.dual_mac && dot_.weight == DType::kI4)
        packed.result = Substitute(packed.result, {sum}, {ShiftRight(sum, 4)});
    }
    return packed;
  }

 private:
  // The data in the type that the instruction takes, with the zero point for its padding.
  Expr Activation(const IntegerFactor& data) const {
    const Expr operand =
        Select(data.inside, Cast(dot_.activation, data.bytes), Cast(dot_.activation, data.zero));
    // Blocks are for large weights, which should go by only once, so no band of rows converts its own data.
    if (product_.blocks && Bits(dot_.activation) == 8 && !operand.Is(Op::kLoad)) {
      const Indices axes = AxesUsed(operand, AllAxes(reduction_));
      if (WorthTabulating(operand, axes)) return Tabulate(operand, axes);
    }
    // Runs shorter than a vector are slow to pad and convert one by one, and RAM is not short here.
    const bool short_runs =
        !window_.empty() && Uses(data.inside, window_.back()) && op_.window.back().payload() < dot_.lanes;
    return short_runs && target_.HasL2Cache() ? FromPaddedCopy(operand, data.inside) : operand;
  }

  // What the zero points add to each sum.
  Expr Offset(const IntegerFactor& data) const {
    Expr offset = Const(DType::kI32, 0);
    if (data.zero.AsInt() != 0) offset = -data.zero * SumsOver(reduction_, weight_.bytes, product_.taps);
    if (weight_.zero.AsInt() == 0) return offset;
    const IntegerFactor& given = product_.data;
    const Expr centered = Select(given.inside, given.bytes - given.zero, 0);
    if (weight_.zero.Is(Op::kConst))
      return offset + SumsOver(reduction_, centered * -weight_.zero, product_.taps);
    return offset - weight_.zero * SumsOver(reduction_, centered, product_.taps);
  }

  // `e` with what it reads for each column and block in the order of the weights' panels.
  Expr InPanels(const Expr& e) const {
    if (!Uses(e, column_) || e.Is(Op::kAxis)) return e;
    // A field of a byte is spread to a byte of its own.
    const bool is_field = IsInteger(e.dtype()) && Bits(e.dtype()) <= 8;
    if (!IsFixedFormula(e) || !(e.Is(Op::kLoad) || is_field)) {
      Exprs operands;
      for (const Expr& operand : e.operands()) operands.push_back(InPanels(operand));
      return WithOperands(e, operands);
    }
    const int width = tiling_.packed_columns;
    const Indices parts = Axes({CeilDiv(Columns(), width), width}, kSpareAxes);
    Indices others = AxesUsed(e, outputs_);
    std::erase(others, column_);
    const Expr element =
        Cast(ArithmeticType(e.dtype()) == DType::kF32 ? e.dtype() : ArithmeticType(e.dtype()),
             Substitute(e, {column_}, {parts[0] * width + parts[1]}));
    const Expr table =
        Tabulate(element, Joined(Joined(others, {parts[0]}), Joined(AxesUsed(e, window_), {parts[1]})));
    return Cast(e.dtype(), Substitute(table, parts, {column_ / width, column_ % width}));
  }

  bool PairsColumns() const { return tiling_.weight_word != WeightWord::kFourTaps; }

  // The place of a tap within its group, and the other way round. A dual MAC takes the taps of one half from
  // every other byte of a word of four taps, and from neighbours in a word of two columns.
  Expr Reordered(const Expr& tap) const {
    if (!dot_.dual_mac || tiling_.interleaved != PairsColumns()) return tap;
    return tap % 2 * 2 + tap / 2;
  }

  // The weight is an i32, and zero past the ends. `tap` counts through the whole window.
  Expr WeightAt(const Expr& column, const Expr& tap) const {
    const Expr element =
        Substitute(weight_.bytes, Joined(window_, {column_}), Joined(Unflatten(tap, op_.window), {column}));
    return Select(tap < Product(op_.window) && column < Columns(), element, 0);
  }

  Expr Columns() const { return column_.Is(Op::kAxis) ? column_.operand(0) : 1; }

  Indices OtherOutputs() const {
    Indices others = AxesUsed(weight_.bytes, outputs_);
    std::erase(others, column_);
    return others;
  }

  // The axes of a table of weights: [panel, group of taps, slot within the panel, place within the group].
  Indices TableAxes(int slots, int places) const {
    const Expr panels = CeilDiv(Columns(), tiling_.packed_columns);
    return Axes({panels, CeilDiv(Product(op_.window), dot_.depth), slots, places}, kSpareAxes);
  }

  Expr Tap() const { return Flatten(window_, op_.window); }

  // Makes the table, and loads from the panel of the formula's column and the group of its tap.
  Expr FromTable(const Expr& element, const Indices& axes, const Expr& slot, const Expr& place) const {
    return Substitute(Tabulate(element, Joined(OtherOutputs(), axes)), axes,
                      {column_ / tiling_.packed_columns, Tap() / dot_.depth, slot, place});
  }

  // Each byte holds a tap of the first half of its group, and above that one of the second.
  Expr PackedNibble() const {
    const int width = tiling_.packed_columns;
    const int half = dot_.depth / 2;
    const Indices axes = TableAxes(width, half);
    const Expr column = axes[0] * width + axes[2];
    const Expr tap = axes[1] * dot_.depth + axes[3];
    const DType bytes = IsSigned(dot_.weight) ? DType::kI8 : DType::kU8;
    const Expr element = Cast(bytes, (WeightAt(column, tap) & 15) + WeightAt(column, tap + half) * 16);
    const Expr stored = FromTable(element, axes, column_ % width, Tap() % half);
    return Nibble(stored, Tap() % dot_.depth / half);
  }

  // The low nibble of a byte where `which` is 0, and the high one where it is 1.
  Expr Nibble(const Expr& byte, const Expr& which) const {
    const Expr code = ShiftRight(Cast(DType::kI32, byte), Cast(DType::kI32, which * 4)) & 15;
    return IsSigned(dot_.weight) ? (code ^ 8) - 8 : code;
  }

  // For a dual MAC, each byte holds a tap of an even column, and above that the same tap of the next. The
  // result is 16 times the weight. See analysis/dual_mac.h.
  Expr PackedNibbleOfPair() const {
    const auto pair = [&](const Expr& column, const Expr& tap) {
      return Cast(DType::kI8, (WeightAt(column, tap) & 15) + WeightAt(column + 1, tap) * 16);
    };
    const Expr stored = PackedColumns(2, pair);
    return Nibble(stored, column_ % 2) * 16;
  }

  // Two columns make one 16-bit element of the table, whose low byte is the even one.
  Expr PackedByteOfPair() const {
    const bool folded = tiling_.weight_word == WeightWord::kFoldedColumns;
    const auto pair = [&](const Expr& column, const Expr& tap) {
      const Expr even = WeightAt(column, tap);
      return Cast(DType::kI16, WeightAt(column + 1, tap) * 256 + (folded ? even : even & 255));
    };
    const Expr stored = PackedColumns(2, pair);
    const Expr odd = ShiftRight(Cast(DType::kI32, stored) + (folded ? 128 : 0), 8);
    return Select(Eq(column_ % 2, 0), Cast(DType::kI32, Cast(DType::kI8, stored)), odd);
  }

  // Loads from a table in which each element holds one tap of `together` columns. `element_at` gets the first
  // of those columns, and the tap.
  Expr PackedColumns(int together, const std::function<Expr(const Expr&, const Expr&)>& element_at) const {
    const int width = tiling_.packed_columns;
    const Indices axes = TableAxes(width / together, dot_.depth);
    const Expr column = axes[0] * width + axes[2] * together;
    const Expr tap = axes[1] * dot_.depth + Reordered(axes[3]);
    const Expr element = element_at(column, tap);
    return FromTable(element, axes, column_ % width / together, Reordered(Tap() % dot_.depth));
  }

  // The weight of the formula's column and tap, as an i32 that is read from the packed table.
  Expr PackedWeight() const {
    if (Bits(dot_.weight) == 4) return dot_.dual_mac ? PackedNibbleOfPair() : PackedNibble();
    if (PairsColumns()) return PackedByteOfPair();
    const auto byte = [&](const Expr& column, const Expr& tap) {
      return Cast(DType::kI8, WeightAt(column, tap));
    };
    return Cast(DType::kI32, PackedColumns(1, byte));
  }

  // The epilogue with `offset` added to the sum. It joins the bias, if there is one, in a single table.
  Expr ResultWith(Expr offset) const {
    if (offset.AsInt() == 0) return op_.result;
    const Expr accumulator = Accumulator(DType::kI32);
    const Expr biased = BiasedSum(op_.result, IsFixedFormula);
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
  IntegerProduct product_;
  IntegerFactor weight_;
};

}  // namespace

std::optional<DotInputs> DotInputsOf(const Node& reduction, const Target& target) {
  const ComputeOp& op = *reduction.As<ComputeOp>();
  const std::optional<IntegerProduct> product = AsIntegerProduct(reduction);
  if (!product || !StaticDims(op.window)) return std::nullopt;
  const IntegerFactor& weight = product->weight;
  const bool fixed = IsFixedFormula(weight.bytes);
  // The dot instructions of microcontrollers take only the plain case.
  const bool plain = !product->blocks && fixed && weight.zero.AsInt() == 0;
  if (!plain && !target.HasShuffles()) return std::nullopt;

  if (product->blocks) {
    // A block must be whole words of weights.
    const bool nibbles = SpansAtMost(weight.bytes, DType::kU4);
    if (op.window.back() % (nibbles ? 8 : 4) != 0) return std::nullopt;
    return DotInputs{nibbles ? DotInputs::kNibbles : DotInputs::kBytes};
  }
  // With a zero point in the weights, each channel of a depthwise layer would need sums of its own data.
  if (!plain && fixed) return std::nullopt;

  if (plain && RangeOf(DType::kI4).Contains(weight.bytes.range())) {
    // A dual MAC adds up 16 times the products of nibbles, which must not overflow.
    const int64_t data_span = product->wide_data ? 1 << 15 : 1 << 8;
    if (!target.HasShuffles() && MostElements(op.window) * data_span * 128 > INT32_MAX) return std::nullopt;
    return DotInputs{.weights = DotInputs::kNibbles, .wide_data = product->wide_data};
  }
  if (product->wide_data) return DotInputs{.wide_data = true};
  const bool folds =
      std::ranges::any_of(target.dots, &Dot::dual_mac) && CanFoldColumns(reduction, weight.bytes);
  return DotInputs{folds ? DotInputs::kFoldableBytes : DotInputs::kBytes};
}

ComputeOp PackForDot(const Node& reduction, const Tiling& tiling, const Target& target) {
  return DotPacker(reduction, tiling, target).Pack();
}

}  // namespace onnxcc
