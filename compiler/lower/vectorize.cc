#include "lower/vectorize.h"

#include <algorithm>
#include <array>

#include "analysis/arithmetic.h"
#include "ir/polynomial.h"
#include "lower/nest.h"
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

}  // namespace

DType LaneType(DType type) { return type == kF32 ? kF32 : kI32; }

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
  if (e.dtype() == kF32) return Call(kF32, "splat", {e});
  if (IsFloat(e.dtype()) && Bits(e.dtype()) != 16) return Fail(e);
  const Expr lane = Cast(kI32, IsFloat(e.dtype()) ? Bitcast(DType::kU16, e) : e);
  return Call(kI32, "splat", {e.dtype() == DType::kBool ? -lane : lane});
}

Expr Vectorizer::Visit(const Expr& e) {
  if (const auto found = memo_.find(e); found != memo_.end()) return found->second;
  const bool varies = Uses(e, lane_) || std::ranges::any_of(memo_, [&](const auto& entry) {
                        return entry.first.op() <= Op::kAccumulator || entry.first.Is(Op::kLocal)
                                   ? Uses(e, entry.first)
                                   : false;
                      });
  if (!varies) return e;
  const Expr vector = HasVectorForm(e) ? Operation(e) : Fail(e);
  memo_[e] = vector;
  return vector;
}

Expr Vectorizer::Operation(const Expr& e) {
  if (e == lane_) return Call(kI32, "ramp", {});
  if (e.Is(Op::kElement)) return Load(e, Bool(true));
  if (e.Is(Op::kGuarded)) return Load(e.operand(1), e.operand(0));
  if (e.Is(Op::kCast) || e.Is(Op::kBitcast) || e.Is(Op::kQuantize) || e.Is(Op::kDequantize))
    return Conversion(e);
  if (const Expr power = SigmoidPower(e); power.defined())
    return Call(kF32, "div", {AsVector(e.operand(0)), Call(kF32, "one_plus_exp", {(*this)(power)})});
  const DType type = LaneType(e.dtype());
  for (int k = 0; k < 2 && e.Is(Op::kAdd) && e.dtype() == type; ++k) {
    const Expr& product = e.operand(k);
    if (!product.Is(Op::kMul) || Visit(product).lanes() == 1) continue;
    const auto narrow = [](const Expr& factor) { return RangeOf(DType::kI16).Contains(factor.range()); };
    if (type == kI32 && !std::ranges::all_of(product.operands(), narrow)) continue;
    return Call(type, type == kF32 ? "fma" : "fma16",
                {(*this)(product.operand(0)), (*this)(product.operand(1)), (*this)(e.operand(1 - k))});
  }
  Exprs operands;
  for (const Expr& operand : e.operands()) operands.push_back((*this)(operand));
  if (e.dtype() == DType::kBool && e.op() >= Op::kEq && e.op() <= Op::kLe) {
    if (e.operand(0).dtype() == DType::kBool && !e.Is(Op::kEq)) return Fail(e);
    return Runtime(Cat(operands[0].dtype(), "x", lanes_, "_", Name(e.op())), kI32, lanes_, operands);
  }
  // A narrow integer would have to wrap.
  const bool narrow = IsInteger(e.dtype()) && Bits(e.dtype()) < 32;
  const bool stays_in_range =
      e.Is(Op::kMin) || e.Is(Op::kMax) || e.Is(Op::kSelect) || (e.op() >= Op::kAnd && e.op() <= Op::kXor);
  if (narrow && !stays_in_range && e.range() == RangeOf(e.dtype())) return Fail(e);
  return Call(type, Name(e.op()), operands);
}

Expr Vectorizer::Conversion(const Expr& e) {
  const DType from = e.operand(0).dtype();
  const DType to = e.dtype();
  const Exprs& in = e.operands();
  if (e.Is(Op::kQuantize)) return Visit(Cast(to, Round(in[0] / in[1]) + Cast(kF32, in[2])));
  if (e.Is(Op::kDequantize)) return Visit(Cast(kF32, Cast(kI32, in[0]) - Cast(kI32, in[2])) * in[1]);
  if (e.Is(Op::kCast) && to == DType::kBool) return Visit(Ne(in[0], 0));
  Expr x = (*this)(in[0]);
  const auto constant = [&](DType type, int64_t value) {
    return AsVector(Const(type, static_cast<double>(value)));
  };
  if (e.Is(Op::kBitcast) && (from == kF32 || to == kF32)) return Call(to, "bitcast", {x});
  if (from == DType::kF16 && x.Is(Op::kRuntime) && x.name().ends_with("_load"))
    return Call(kF32, "load_f16", {x.operand(0)});
  if (from == DType::kF16 || from == DType::kBF16) return Call(kF32, Cat("from_", from), {x});
  if (to == DType::kF16 || to == DType::kBF16) return Call(kI32, Cat("to_", to), {x});
  if (from == kF32)
    return Call(kI32, "saturate", {x, constant(kF32, RangeOf(to).min), constant(kF32, RangeOf(to).max)});
  if (from == DType::kBool) x = Call(kI32, "neg", {x});
  if (to == kF32) return Call(kF32, "convert", {x});
  if (to == DType::kIndex || RangeOf(to).Contains(in[0].range())) return x;
  if (!IsSigned(to)) return Call(kI32, "and", {x, constant(kI32, RangeOf(to).max)});
  const Expr unused = constant(kI32, 32 - Bits(to));
  return Call(kI32, "shift_right", {Call(kI32, "shift_left", {x, unused}), unused});
}

// Lanes outside `condition` or past the count are not read, and give zero.
Expr Vectorizer::Load(const Expr& element, const Expr& condition) {
  const Expr& pointer = element.operand(0);
  const Expr& offset = element.operand(1);
  const DType type = element.dtype();
  Expr uniform = Bool(true);
  Expr begin = 0;
  Expr end = count_;
  for (const Expr& part : Conjuncts(condition)) {
    if (Visit(part).lanes() == 1) {
      uniform = uniform && part;
      continue;
    }
    if (Comparisons({part}) != Exprs{part}) return Fail(element);
    // part is `slack >= 0`.
    const Expr slack = part.operand(1) - part.operand(0) - (part.Is(Op::kLt) ? 1 : 0);
    const int64_t slope = Coefficient(slack, lane_).value_or(0).AsInt().value_or(0);
    const Expr at_zero = Substitute(slack, {lane_}, {0});
    if (slope == 0) return Fail(element);
    slope > 0 ? begin = Max(begin, CeilDiv(-at_zero, slope)) : end = Min(end, at_zero / -slope + 1);
  }
  const Expr first = Substitute(offset, {lane_}, {0});
  const bool padded = Proven(condition) && Proven(first + lanes_ <= pointer.payload());
  const bool whole = begin == 0 && (end == lanes_ || padded);
  begin = Min(begin, lanes_);
  end = Max(end, 0);
  Expr vector;
  if (Coefficient(offset, lane_) != Expr(1) || offset.Contains(Op::kAccumulator)) {
    ++gathers_;
    vector = Call(kI32, "gather", {pointer, (*this)(offset), begin, end, Format(type)});
  } else if (!whole) {
    vector = Call(kI32, "load_part", {pointer, first, begin, end, Format(type)});
  } else {
    vector = type == kF32 ? Call(kF32, "load", {Address(pointer, first)})
                          : Call(kI32, "load", {Address(pointer, first), Format(type)});
  }
  vector = Guarded(uniform, vector, AsVector(Const(vector.dtype(), 0)));
  if (type == DType::kBool) return Call(kI32, "lt", {AsVector(Const(kI32, 0)), vector});
  return vector.dtype() == LaneType(type) ? vector : Call(kF32, "bitcast", {vector});
}

Statement Vectorizer::Store(const Expr& element, const Expr& value) {
  if (lanes_ == 1) return {Statement::kAssign, {element, Substituted(value)}};
  const DType type = element.dtype();
  const bool adjacent = lane_.Is(Op::kConst) || Coefficient(element.operand(1), lane_) == Expr(1);
  if (!adjacent || !HasVectorForm(element)) Fail(element);
  // A store keeps the low bits anyway.
  const bool wraps = value.Is(Op::kCast) && IsInteger(type) && value.operand(0).dtype() == kI32;
  Expr vector = (*this)(wraps ? value.operand(0) : value);
  if (type == DType::kBool) vector = Call(kI32, "neg", {vector});
  const Expr address = Address(element.operand(0), Substitute(element.operand(1), {lane_}, {0}));
  if (count_ == lanes_) {
    return {Statement::kDo,
            {type == kF32 ? Call(kF32, "store", {address, vector})
                          : Call(kI32, "store", {address, vector, Format(type)})}};
  }
  if (type == kF32) vector = Call(kI32, "bitcast", {vector});
  return {Statement::kDo, {Call(kI32, "store_part", {address, vector, count_, Format(type)})}};
}

}  // namespace onnxcc
