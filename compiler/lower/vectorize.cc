// The Vectorizer's arithmetic and conversions. lower/vector_access.cc has its loads and stores.
#include "lower/vectorize.h"

#include <algorithm>
#include <array>

#include "analysis/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The p in 1 / (1 + exp(p)), if `e` has that form.
Expr SigmoidPower(const Expr& e) {
  if (!e.Is(Op::kDiv) || e.operand(0).AsDouble() != 1 || !e.operand(1).Is(Op::kAdd)) return {};
  const Exprs& terms = e.operand(1).operands();
  const size_t k = terms[0].Is(Op::kExp) ? 0 : 1;
  return terms[k].Is(Op::kExp) && terms[1 - k].AsDouble() == 1 ? terms[k].operand(0) : Expr();
}

// Whether `e` is a narrow integer that may overflow. In a lane of 32 bits it would not wrap as it should.
bool MayWrapBelowLaneWidth(const Expr& e) {
  const bool narrow = IsInteger(e.dtype()) && Bits(e.dtype()) < 32;
  const bool is_bitwise = e.Is(Op::kAnd) || e.Is(Op::kOr) || e.Is(Op::kXor) || e.Is(Op::kShiftRight);
  const bool picks_operand = e.Is(Op::kMin) || e.Is(Op::kMax) || e.Is(Op::kSelect);
  return narrow && !is_bitwise && !picks_operand && e.range() == RangeOf(e.dtype());
}

// Some bits of a word, as a number.
struct Field {
  Expr word;
  int64_t first;
  int64_t bits;
  bool is_signed;
};

// `e` as a field of 2 or 4 bits at a multiple of that, which is how narrow weights are stored.
std::optional<Field> AsField(const Expr& e) {
  if (e.dtype() != DType::kI32 || !(e.Is(Op::kAnd) || e.Is(Op::kShiftRight))) return std::nullopt;
  const bool is_signed = e.Is(Op::kShiftRight);
  const Expr& moved = e.operand(0);
  const bool shifts = moved.Is(is_signed ? Op::kShiftLeft : Op::kShiftRight);
  const std::optional<int64_t> count = shifts ? moved.operand(1).AsInt() : 0;
  for (const int bits : {2, 4}) {
    if (!count || *count % bits != 0 || e.operand(1).AsInt() != (is_signed ? 32 - bits : (1 << bits) - 1))
      continue;
    const int64_t first = is_signed ? 32 - bits - *count : *count;
    if (0 <= first && first < 32) return Field{shifts ? moved.operand(0) : moved, first, bits, is_signed};
  }
  return std::nullopt;
}

}  // namespace

DType LaneType(DType type) { return type == DType::kF32 || HasWideLanes(type) ? type : DType::kI32; }

Expr CombineLanes(Reducer reducer, const Expr& vector) {
  constexpr std::array kNames = {"sum", "product", "greatest", "least"};
  return Runtime(Cat(vector.dtype(), "x", vector.lanes(), "_", kNames[static_cast<int>(reducer)]),
                 vector.dtype(), 1, {vector});
}

Expr Vectorizer::Substituted(const Expr& e) const {
  Exprs from;
  Exprs to;
  for (const auto& [scalar, bound] : memo_) {
    from.push_back(scalar);
    to.push_back(bound);
  }
  return Substitute(e, from, to);
}

Expr Vectorizer::Call(DType type, std::string_view name, const Exprs& arguments) const {
  return Runtime(Cat(type, "x", lanes_, "_", name), type, lanes_, arguments);
}

std::string Vectorizer::obstacle() const { return DescribeOperation(obstacle_); }

Expr Vectorizer::Fail(const Expr& e) {
  if (!failed()) obstacle_ = e;
  return Call(LaneType(e.dtype()), "none", {});
}

Expr Vectorizer::AsVector(const Expr& e) {
  if (e.lanes() > 1) return e;
  if (e.dtype() == kF32 && e.Is(Op::kCast) && e.operand(0).dtype() == DType::kF16)
    return Call(kF32, "splat_f16", e.operands());
  if (LaneType(e.dtype()) != kI32) return Call(e.dtype(), "splat", {e});
  if (IsFloat(e.dtype()) && Bits(e.dtype()) != 16) return Fail(e);
  const Expr lane = Cast(kI32, IsFloat(e.dtype()) ? Bitcast(DType::kU16, e) : e);
  return Call(kI32, "splat", {e.dtype() == DType::kBool ? -lane : lane});
}

bool Vectorizer::Varies(const Expr& e) const {
  return Uses(e, lane_) || std::ranges::any_of(memo_, [&](const auto& entry) {
           const bool is_leaf = entry.first.op() <= Op::kAccumulator || entry.first.Is(Op::kLocal);
           return is_leaf && Uses(e, entry.first);
         });
}

Expr Vectorizer::Visit(const Expr& e) {
  if (const auto found = memo_.find(e); found != memo_.end()) return found->second;
  if (!Varies(e)) return e;
  const Expr vector = HasVectorForm(e, context_.target()) ? Operation(e) : Fail(e);
  memo_[e] = vector;
  return vector;
}

Expr Vectorizer::Operation(const Expr& e) {
  if (e == lane_) return Call(kI32, "ramp", {});
  if (e.Is(Op::kElement)) return Load(e, Bool(true));
  if (e.Is(Op::kGuarded)) return Load(e.operand(1), e.operand(0));
  if (e.Is(Op::kCast) || e.Is(Op::kBitcast) || e.Is(Op::kQuantize) || e.Is(Op::kDequantize))
    return Conversion(e);
  if (const Expr power = SigmoidPower(e); power.defined() && e.dtype() == kF32)
    return Call(kF32, "div", {AsVector(e.operand(0)), Call(kF32, "one_plus_exp", {(*this)(power)})});
  if (const std::optional<Expr> fused = MultiplyAdd(e)) return *fused;
  Exprs operands;
  for (const Expr& operand : e.operands()) operands.push_back((*this)(operand));
  std::string name(Name(e.op()));
  if ((e.Is(Op::kShiftLeft) || e.Is(Op::kShiftRight)) && Visit(e.operand(1)).lanes() == 1) {
    name += "_by";
    operands[1] = Cast(kI32, e.operand(1));
  }
  if (e.dtype() == DType::kBool && e.op() >= Op::kEq && e.op() <= Op::kLe) {
    if (e.operand(0).dtype() == DType::kBool && !e.Is(Op::kEq)) return Fail(e);
    return Runtime(Cat(operands[0].dtype(), "x", lanes_, "_", Name(e.op())), kI32, lanes_, operands);
  }
  return MayWrapBelowLaneWidth(e) ? Fail(e) : Call(LaneType(e.dtype()), name, operands);
}

// `a * b + c` as one call. Integers have an instruction for that only where both factors fit 16 bits.
std::optional<Expr> Vectorizer::MultiplyAdd(const Expr& e) {
  const DType type = e.dtype();
  if (!e.Is(Op::kAdd) || type != LaneType(type) || type == DType::kI64) return std::nullopt;
  const auto fits_16_bits = [](const Expr& factor) { return RangeOf(DType::kI16).Contains(factor.range()); };
  for (int k = 0; k < 2; ++k) {
    const Expr& product = e.operand(k);
    if (!product.Is(Op::kMul) || Visit(product).lanes() == 1) continue;
    if (type == kI32 && !std::ranges::all_of(product.operands(), fits_16_bits)) continue;
    return Call(type, IsFloat(type) ? "fma" : "fma16",
                {(*this)(product.operand(0)), (*this)(product.operand(1)), (*this)(e.operand(1 - k))});
  }
  return std::nullopt;
}

Expr Vectorizer::Conversion(const Expr& e) {
  const DType from = e.operand(0).dtype();
  const DType to = e.dtype();
  const Exprs& in = e.operands();
  if (e.Is(Op::kQuantize)) return Visit(Cast(to, Round(in[0] / in[1]) + Cast(kF32, in[2])));
  if (e.Is(Op::kDequantize)) return Visit(Cast(kF32, Cast(kI32, in[0]) - Cast(kI32, in[2])) * in[1]);
  if (e.Is(Op::kCast) && to == DType::kBool) return Visit(Ne(in[0], 0));
  if (const std::optional<Field> field = AsField(in[0]); field && e.Is(Op::kCast) && to == kF32)
    return Call(kF32, "convert_field",
                {(*this)(field->word), field->first, field->bits, field->is_signed ? 1 : 0});
  const Expr x = (*this)(in[0]);
  if (e.Is(Op::kBitcast) && (from == kF32 || to == kF32 || from == DType::kF64))
    return Call(to, "bitcast", {x});
  if (from == DType::kF16 && x.Is(Op::kRuntime) && x.name().ends_with("_load"))
    return Call(kF32, "load_f16", {x.operand(0)});
  if (IsHalf(from)) return Call(kF32, Cat("from_", from), {x});
  if (IsHalf(to)) return Call(kI32, Cat("to_", to), {x});
  if (IsFloat(from) && IsFloat(to)) return Call(to, Cat("from_", from), {x});
  return from == kF32 ? FloatToInteger(to, x) : IntegerConversion(to, in[0], x);
}

// It saturates, and a NaN becomes zero.
Expr Vectorizer::FloatToInteger(DType to, const Expr& vector) {
  const auto constant = [&](DType type, int64_t value) {
    return AsVector(Const(type, static_cast<double>(value)));
  };
  if (Bits(to) >= 32) {
    const Expr whole = Call(kI32, "from_f32", {vector});
    return to == DType::kIndex ? Call(kI32, "max", {whole, constant(kI32, -kIndexLimit)}) : whole;
  }
  const Interval range = RangeOf(to);
  if (IsSigned(to) || !context_.target().HasShuffles())
    return Call(kI32, "saturate", {vector, constant(kF32, range.min), constant(kF32, range.max)});
  // The maximum already turns a NaN into zero.
  const Expr positive = Call(kF32, "max", {vector, constant(kF32, 0)});
  return Call(kI32, "truncate", {Call(kF32, "min", {constant(kF32, range.max), positive})});
}

// `vector` holds the integers or bools `from`.
Expr Vectorizer::IntegerConversion(DType to, const Expr& from, Expr vector) {
  if (from.dtype() == DType::kBool) vector = Call(kI32, "neg", {vector});
  if (from.dtype() == DType::kI64)
    vector = Call(kI32, to == DType::kIndex ? "index_from_i64" : "from_i64", {vector});
  if (LaneType(to) != kI32) return Call(to, "convert", {vector});
  if (to == DType::kIndex || Bits(to) == 32 || RangeOf(to).Contains(from.range())) return vector;
  if (!IsSigned(to)) return Call(kI32, "and", {vector, AsVector(ConstBits(kI32, RangeOf(to).max))});
  const Expr unused = ConstBits(kI32, 32 - Bits(to));
  return Call(kI32, "shift_right_by", {Call(kI32, "shift_left_by", {vector, unused}), unused});
}

}  // namespace onnxcc
