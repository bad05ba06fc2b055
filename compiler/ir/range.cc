// Interval analysis of integer expressions. A node's range follows from its operands' as the node is built.
// It is first computed as if integers were unbounded. If that does not fit the type, the value may have
// wrapped, and can be anything that the type holds:
//
//   for a u8 `x`:      i32(x) + 1 lies in [1, 256],      and x + 1 in [0, 255]
#include <algorithm>

#include "ir/expr_node.h"
#include "ir/graph.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// A load of a constant has the range of its elements, if there are few enough to scan. Tables of less than 32
// bits are mostly weights, so they are scanned only where they are cast to indices.
constexpr int64_t kLargestScanned = 4096;
constexpr int64_t kLargestScannedNarrowIndices = 1 << 21;

__extension__ using Wide = __int128;

bool Bounded(Interval a) { return a.min != INT64_MIN && a.max != INT64_MAX; }

Interval Hull(std::initializer_list<Wide> values) {
  const auto [low, high] = std::minmax(values);
  if (low <= INT64_MIN || high >= INT64_MAX) return {};
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

// It includes zero, which a load outside the tensor gives.
Interval LoadRange(const ExprNode& load, int64_t most_scanned) {
  const Tensor* table = ConstantOf(load.tensor);
  if (!table || table->size() > most_scanned) return {};
  Interval range{0, 0};
  for (int64_t k = 0; k < table->size(); ++k) {
    range = {std::min(range.min, table->At(k)), std::max(range.max, table->At(k))};
  }
  return range;
}

Interval RangeAsIndex(const Expr& x) {
  if (x.Is(Op::kLoad) && IsInteger(x.dtype()) && Bits(x.dtype()) < 32) {
    const Interval held = LoadRange(*x.node(), kLargestScannedNarrowIndices);
    return held == Interval{} ? x.range() : held;
  }
  return {std::clamp(x.range().min, -kIndexLimit, kIndexLimit),
          std::clamp(x.range().max, -kIndexLimit, kIndexLimit)};
}

Interval BinaryRange(Op op, DType type, Interval a, Interval b) {
  const bool floors = type == DType::kIndex;
  if (op == Op::kMin) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (op == Op::kMax) return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (op == Op::kMod && b.min >= 0 && b.max > 0) {
    if (a.min >= 0) return {0, std::min(a.max, b.max - 1)};
    return {floors ? 0 : 1 - b.max, b.max - 1};
  }
  if (op == Op::kAnd && (a.min >= 0 || b.min >= 0)) {
    return {0, std::min(a.min >= 0 ? a.max : INT64_MAX, b.min >= 0 ? b.max : INT64_MAX)};
  }
  if (!Bounded(a) || !Bounded(b)) return {};
  const auto corners = [&](auto f) {
    return Hull({f(a.min, b.min), f(a.min, b.max), f(a.max, b.min), f(a.max, b.max)});
  };
  switch (op) {
    case Op::kAdd:
      return corners([](Wide x, Wide y) { return x + y; });
    case Op::kSub:
      return corners([](Wide x, Wide y) { return x - y; });
    case Op::kMul:
      return corners([](Wide x, Wide y) { return x * y; });
    case Op::kMulHigh:
      return corners([](Wide x, Wide y) { return x * y >> 32; });
    case Op::kMod:
      return Hull({b.min, b.max, -b.min, -b.max});
    case Op::kDiv:
      if (b.min < 0) return Hull({a.min, a.max, -a.min, -a.max});
      return corners([&](int64_t x, int64_t y) -> Wide {
        if (y == 0) return x;  // The least divisor that counts is then 1.
        return floors ? FloorDiv(x, y) : x / y;
      });
    case Op::kShiftLeft:
      return b.min >= 0 && b.max < 63 ? corners([](Wide x, Wide y) { return x << y; }) : Interval{};
    case Op::kShiftRight:
      return b.min >= 0 && b.max < 63 ? corners([](Wide x, Wide y) { return x >> y; })
                                      : Hull({a.min, a.max, 0});
    default:
      return {};
  }
}

// As if the type did not wrap.
Interval ExactRange(const ExprNode& node) {
  const auto of = [&](size_t k) { return node.operands[k].range(); };
  switch (node.op) {
    case Op::kConst:
      return {node.payload, node.payload};
    case Op::kSymbol:
    case Op::kLocal:
      return node.range;
    case Op::kAxis:
      return {0, std::max<int64_t>(of(0).max, 1) - 1};
    case Op::kElement:
      return of(0);
    case Op::kLoad:
      return Bits(node.dtype) >= 32 ? LoadRange(node, kLargestScanned) : Interval{};
    case Op::kSelect:
    case Op::kGuarded:
      return {std::min(of(1).min, of(2).min), std::max(of(1).max, of(2).max)};
    case Op::kCast:
      if (node.dtype == DType::kIndex) return RangeAsIndex(node.operands[0]);
      return node.dtype == DType::kBool ? Interval{} : of(0);
    case Op::kNeg:
      return Bounded(of(0)) ? Interval{-of(0).max, -of(0).min} : Interval{};
    case Op::kAbs:
      return Bounded(of(0)) ? Interval{0, std::max(of(0).max, -of(0).min)} : Interval{};
    default:
      break;
  }
  if (!IsBinaryOp(node.op) || IsComparisonOp(node.op)) return {};
  Interval range = BinaryRange(node.op, node.dtype, of(0), of(1));
  // Dividing by zero gives zero.
  if (node.op == Op::kDiv && of(1).min <= 0)
    range = {std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)};
  return range;
}

}  // namespace

Interval DeriveRange(const ExprNode& node) {
  if (IsFloat(node.dtype) || node.dtype == DType::kU64) return {};
  const Interval exact = ExactRange(node);
  return RangeOf(node.dtype).Contains(exact) ? exact : RangeOf(node.dtype);
}

}  // namespace onnxcc
