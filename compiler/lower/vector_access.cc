// The Vectorizer's loads and stores. How a position depends on the lane decides the kind of access:
//
//   x[i + lane]                    load
//   the same, with some lanes off  load_part, which takes the range of lanes that are on
//   x[i + 3 * lane]                load_strided
//   x[table[lane]]                 gather, under a mask
#include <algorithm>
#include <utility>

#include "analysis/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/vectorize.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// How the runtime's loads and stores are told what memory holds.
Expr Format(DType type) {
  if (Bits(type) == 32) return Local("AS_32", DType::kI32);
  return Local(Cat(IsSigned(type) ? "AS_I" : "AS_U", Bits(type)), DType::kI32);
}

}  // namespace

// Each part of the condition is the same in all lanes, or bounds them from one side, or is left for a mask.
Vectorizer::ActiveLanes Vectorizer::LanesWhere(const Expr& condition) const {
  ActiveLanes active{.begin = 0, .end = count_, .uniform = Bool(true), .irregular = Bool(true)};
  for (const Expr& part : Conjuncts(condition)) {
    if (!Varies(part)) {
      active.uniform = active.uniform && part;
      continue;
    }
    const Expr slack = IsIndexComparison(part) ? SlackOf(part) : Expr(0);
    const int64_t slope = ConstantSlope(slack, lane_);
    const Expr at_first_lane = AtOrigin(slack, {lane_});
    if (slope > 0) active.begin = Max(active.begin, CeilDiv(-at_first_lane, slope));
    if (slope < 0) active.end = Min(active.end, at_first_lane / -slope + 1);
    if (slope == 0) active.irregular = active.irregular && part;
  }
  return active;
}

// Lanes outside `condition` or past the count are not read, and give zero.
Expr Vectorizer::Load(const Expr& element, const Expr& condition) {
  const Expr& pointer = element.operand(0);
  const DType type = element.dtype();
  const ActiveLanes active = LanesWhere(condition);
  const Expr first = AtOrigin(element.operand(1), {lane_});
  // Weights are padded to whole vectors, and reading the padding is faster than leaving it out.
  const bool may_overread = Proven(condition) && Proven(first + lanes_ <= ReadableElements(pointer));
  const bool whole = active.begin == 0 && (active.end == lanes_ || may_overread);
  const Expr begin = Min(active.begin, lanes_);
  const Expr end = Max(active.end, 0);
  const std::optional<Expr> stride = Coefficient(element.operand(1), lane_);
  const bool strided = stride && Proven(active.irregular) && !Varies(first) && !Varies(*stride);
  const bool adjacent = strided && *stride == 1;
  if (!adjacent && HasWideLanes(type)) return Fail(element);

  Expr vector;
  if (!strided) {
    const Expr ramp = Call(kI32, "ramp", {});
    Expr mask = (*this)(active.irregular);
    if (begin != 0) mask = Call(kI32, "and", {mask, Call(kI32, "le", {AsVector(begin), ramp})});
    if (end != lanes_) mask = Call(kI32, "and", {mask, Call(kI32, "lt", {ramp, AsVector(end)})});
    vector = Gather(element, mask);
  } else if (!adjacent) {
    if (!IsPermutedStride(stride, type, context_.target())) ++gathers_;
    vector = Call(kI32, "load_strided", {pointer, first, *stride, begin, end, Format(type)});
  } else if (whole) {
    vector = LaneType(type) == kI32 ? Call(kI32, "load", {Address(pointer, first), Format(type)})
                                    : Call(type, "load", {Address(pointer, first)});
  } else {
    vector = HasWideLanes(type) ? Call(type, "load_part", {pointer, first, begin, end})
                                : Call(kI32, "load_part", {pointer, first, begin, end, Format(type)});
  }
  vector = Guarded(active.uniform, vector, AsVector(Const(vector.dtype(), 0)));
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
  if (!near) ++gathers_;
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
  if (!context_.positions_fit_lanes()) return Fail(element);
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
  return StoreVector(Address(element.operand(0), AtOrigin(element.operand(1), {lane_})),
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
  const Expr first = AtOrigin(element.operand(1), {lane_});
  for (int64_t k = 0; k < ways; ++k) {
    const Expr count = Clamp(count_ * ways - k * lanes_, 0, lanes_);
    if (count != 0)
      stores.push_back(StoreVector(Address(element.operand(0), first + k * lanes_), vectors[k], count));
  }
  return stores;
}

}  // namespace onnxcc
