#include "lower/vectorize.h"

#include <algorithm>
#include <array>

#include "analysis/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr DType kF32 = DType::kF32;
constexpr DType kI32 = DType::kI32;

// How the runtime's loads and stores are told what memory holds.
Expr Format(DType type) {
  const std::string name = Bits(type) == 32 ? "AS_32" : Cat(IsSigned(type) ? "AS_I" : "AS_U", Bits(type));
  return Local(name, kI32);
}

// The p in 1 / (1 + exp(p)), if `e` has that form.
Expr SigmoidPower(const Expr& e) {
  if (!e.Is(Op::kDiv) || e.operand(0).AsDouble() != 1 || !e.operand(1).Is(Op::kAdd)) return {};
  const Exprs& terms = e.operand(1).operands();
  const size_t k = terms[0].Is(Op::kExp) ? 0 : 1;
  return terms[k].Is(Op::kExp) && terms[1 - k].AsDouble() == 1 ? terms[k].operand(0) : Expr();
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
  if (e.dtype() != kI32 || !(e.Is(Op::kAnd) || e.Is(Op::kShiftRight))) return std::nullopt;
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

DType LaneType(DType type) { return type == kF32 || HasWideLanes(type) ? type : kI32; }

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
  const DType type = LaneType(e.dtype());
  for (int k = 0; k < 2 && e.Is(Op::kAdd) && e.dtype() == type && type != DType::kI64; ++k) {
    const Expr& product = e.operand(k);
    if (!product.Is(Op::kMul) || Visit(product).lanes() == 1) continue;
    const auto narrow = [](const Expr& factor) { return RangeOf(DType::kI16).Contains(factor.range()); };
    if (type == kI32 && !std::ranges::all_of(product.operands(), narrow)) continue;
    return Call(type, IsFloat(type) ? "fma" : "fma16",
                {(*this)(product.operand(0)), (*this)(product.operand(1)), (*this)(e.operand(1 - k))});
  }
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
  // A narrow integer would have to wrap.
  const bool narrow = IsInteger(e.dtype()) && Bits(e.dtype()) < 32;
  const bool stays_in_range = e.Is(Op::kMin) || e.Is(Op::kMax) || e.Is(Op::kSelect) ||
                              e.Is(Op::kShiftRight) || (e.op() >= Op::kAnd && e.op() <= Op::kXor);
  if (narrow && !stays_in_range && e.range() == RangeOf(e.dtype())) return Fail(e);
  return Call(type, name, operands);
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
  Expr x = (*this)(in[0]);
  const auto constant = [&](DType type, int64_t value) {
    return AsVector(Const(type, static_cast<double>(value)));
  };
  if (e.Is(Op::kBitcast) && (from == kF32 || to == kF32 || from == DType::kF64))
    return Call(to, "bitcast", {x});
  if (from == DType::kF16 && x.Is(Op::kRuntime) && x.name().ends_with("_load"))
    return Call(kF32, "load_f16", {x.operand(0)});
  if (IsHalf(from)) return Call(kF32, Cat("from_", from), {x});
  if (IsHalf(to)) return Call(kI32, Cat("to_", to), {x});
  if (IsFloat(from) && IsFloat(to)) return Call(to, Cat("from_", from), {x});
  if (from != kF32) return IntegerConversion(to, in[0], x);
  // The maximum already turns a NaN into zero.
  if (Bits(to) < 32 && !IsSigned(to) && context_.target().shuffles != Shuffles::kNone) {
    const Expr positive = Call(kF32, "max", {x, constant(kF32, 0)});
    return Call(kI32, "truncate", {Call(kF32, "min", {constant(kF32, RangeOf(to).max), positive})});
  }
  if (Bits(to) < 32)
    return Call(kI32, "saturate", {x, constant(kF32, RangeOf(to).min), constant(kF32, RangeOf(to).max)});
  x = Call(kI32, "from_f32", {x});
  return to == DType::kIndex ? Call(kI32, "max", {x, constant(kI32, -kIndexLimit)}) : x;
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

// Lanes outside `condition` or past the count are not read, and give zero.
Expr Vectorizer::Load(const Expr& element, const Expr& condition) {
  const Expr& pointer = element.operand(0);
  const Expr& offset = element.operand(1);
  const DType type = element.dtype();
  Expr uniform = Bool(true);
  Expr irregular = Bool(true);  // What is no range of lanes.
  Expr begin = 0;
  Expr end = count_;
  for (const Expr& part : Conjuncts(condition)) {
    if (!Varies(part)) {
      uniform = uniform && part;
      continue;
    }
    const Expr slack = Comparisons({part}) == Exprs{part} ? SlackOf(part) : Expr(0);
    const int64_t slope = Coefficient(slack, lane_).value_or(0).AsInt().value_or(0);
    const Expr at_zero = Substitute(slack, {lane_}, {0});
    if (slope > 0) begin = Max(begin, CeilDiv(-at_zero, slope));
    if (slope < 0) end = Min(end, at_zero / -slope + 1);
    if (slope == 0) irregular = irregular && part;
  }
  const Expr first = Substitute(offset, {lane_}, {0});
  const bool padded = Proven(condition) && Proven(first + lanes_ <= pointer.payload());
  const bool whole = begin == 0 && (end == lanes_ || padded);
  begin = Min(begin, lanes_);
  end = Max(end, 0);
  const std::optional<Expr> stride = Coefficient(offset, lane_);
  const bool regular = stride && Proven(irregular) && !Varies(first) && !Varies(*stride);
  const bool adjacent = regular && *stride == 1;
  if (!adjacent && HasWideLanes(type)) return Fail(element);
  Expr vector;
  if (!regular) {
    const Expr ramp = Call(kI32, "ramp", {});
    Expr mask = (*this)(irregular);
    if (begin != 0) mask = Call(kI32, "and", {mask, Call(kI32, "le", {AsVector(begin), ramp})});
    if (end != lanes_) mask = Call(kI32, "and", {mask, Call(kI32, "lt", {ramp, AsVector(end)})});
    vector = Gather(element, mask);
  } else if (!adjacent) {
    gathers_ += !IsPermutedStride(stride, type, context_.target());
    vector = Call(kI32, "load_strided", {pointer, first, *stride, begin, end, Format(type)});
  } else if (whole) {
    vector = LaneType(type) == kI32 ? Call(kI32, "load", {Address(pointer, first), Format(type)})
                                    : Call(type, "load", {Address(pointer, first)});
  } else {
    vector = HasWideLanes(type) ? Call(type, "load_part", {pointer, first, begin, end})
                                : Call(kI32, "load_part", {pointer, first, begin, end, Format(type)});
  }
  vector = Guarded(uniform, vector, AsVector(Const(vector.dtype(), 0)));
  if (type == DType::kBool) return Call(kI32, "lt", {AsVector(Const(kI32, 0)), vector});
  return vector.dtype() == LaneType(type) ? vector : Call(kF32, "bitcast", {vector});
}

// Only the terms of the position that differ by lane are computed in vectors. Their sum may wrap in the lanes
// that are masked off, and in the others it stays within the tensor.
Expr Vectorizer::Gather(const Expr& element, const Expr& mask) {
  // The positions in a table of our own making mostly lie close together. ONNX's indices have 64 bits.
  const Exprs sources = Collect(element.operand(1), Op::kElement);
  const auto is_table = [](const Expr& source) { return source.dtype() == kI32; };
  const bool near = context_.target().shuffles == Shuffles::kPermutes && Bits(element.dtype()) == 32 &&
                    !sources.empty() && std::ranges::all_of(sources, is_table);
  gathers_ += !near;
  Polynomial first(element.operand(1));
  Expr positions;
  for (const Polynomial::Monomial& term : std::exchange(first.terms, {})) {
    if (std::ranges::none_of(term.factors, [&](const Expr& factor) { return Varies(factor); })) {
      first.terms.push_back(term);
      continue;
    }
    Expr product = (*this)(term.factors[0]);
    for (const Expr& factor :
         Joined(Part(term.factors, 1), term.coefficient == 1 ? Exprs{} : Exprs{term.coefficient}))
      product = Call(kI32, "mul", {product, (*this)(factor)});
    positions = positions.defined() ? Call(kI32, "add", {positions, product}) : product;
  }
  if (!context_.has_short_operands()) return Fail(element);
  Expr start = first.ToExpr();
  if (!positions.defined()) positions = AsVector(0);
  // A start that may be far off is part of what wraps.
  if (!Interval{-kIndexLimit / 2, kIndexLimit / 2}.Contains(start.range()))
    positions = Call(kI32, "add", {positions, AsVector(std::exchange(start, 0))});
  if (near) return Call(kI32, "gather_near", {element.operand(0), start, positions, mask});
  return Call(kI32, "gather", {element.operand(0), start, positions, mask, Format(element.dtype())});
}

Expr Vectorizer::ValueToStore(DType type, const Expr& value) {
  // A store keeps the low bits anyway.
  const bool wraps =
      value.Is(Op::kCast) && IsInteger(type) && Bits(type) < 32 && value.operand(0).dtype() == kI32;
  const Expr vector = (*this)(wraps ? value.operand(0) : value);
  return type == DType::kBool ? Call(kI32, "neg", {vector}) : vector;
}

Statement Vectorizer::StoreVector(const Expr& address, Expr vector, const Expr& count) const {
  const DType type = vector.dtype();
  const bool whole = count == lanes_;
  if (HasWideLanes(type) || (type == kF32 && whole)) {
    return {Statement::kDo,
            {whole ? Call(type, "store", {address, vector})
                   : Call(type, "store_part", {address, vector, count})}};
  }
  if (type == kF32) vector = Call(kI32, "bitcast", {vector});
  const Expr format = Format(address.dtype());
  return {Statement::kDo,
          {whole ? Call(kI32, "store", {address, vector, format})
                 : Call(kI32, "store_part", {address, vector, count, format})}};
}

Statement Vectorizer::Store(const Expr& element, const Expr& value) {
  if (lanes_ == 1) return {Statement::kAssign, {element, Substituted(value)}};
  const bool adjacent = lane_.Is(Op::kConst) || Coefficient(element.operand(1), lane_) == Expr(1);
  if (!adjacent || !HasVectorForm(element, context_.target())) Fail(element);
  return StoreVector(Address(element.operand(0), Substitute(element.operand(1), {lane_}, {0})),
                     ValueToStore(element.dtype(), value), count_);
}

Statements Vectorizer::StoreInterleaved(const Expr& element, const Exprs& values) {
  const int64_t ways = std::ssize(values);
  if (HasWideLanes(element.dtype()) || !HasVectorForm(element, context_.target())) Fail(element);
  Exprs vectors;
  for (const Expr& value : values) {
    const Expr vector = ValueToStore(element.dtype(), value);
    vectors.push_back(vector.dtype() == kF32 ? Call(kI32, "bitcast", {vector}) : vector);
  }
  // Each round zips the first half of the vectors with the second.
  for (int64_t done = 1; done < ways; done *= 2) {
    Exprs zipped;
    for (int64_t k = 0; k < ways / 2; ++k) {
      for (const char* half : {"zip_low", "zip_high"})
        zipped.push_back(Call(kI32, half, {vectors[k], vectors[k + ways / 2]}));
    }
    vectors = std::move(zipped);
  }
  Statements stores;
  const Expr first = Substitute(element.operand(1), {lane_}, {0});
  for (int64_t k = 0; k < ways; ++k) {
    const Expr count = Clamp(count_ * ways - k * lanes_, 0, lanes_);
    if (count != 0)
      stores.push_back(StoreVector(Address(element.operand(0), first + k * lanes_), vectors[k], count));
  }
  return stores;
}

}  // namespace onnxcc
