// Interval analysis of integer expressions.
#include <algorithm>

#include "ir/expr_node.h"
#include "ir/graph.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Past this size a constant is not scanned for its least and greatest element.
constexpr int64_t kLargestScanned = 4096;

__extension__ using Wide = __int128;

bool Bounded(Interval a) { return a.min != INT64_MIN && a.max != INT64_MAX; }

Interval Hull(std::initializer_list<Wide> values) {
  const auto [low, high] = std::minmax(values);
  if (low <= INT64_MIN || high >= INT64_MAX) return {};
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

// Narrow tables are mostly weights, so they are scanned only where they give positions.
Interval LoadRange(const ExprNode& load, bool gives_positions = false) {
  constexpr int64_t kMostNarrowPositions = 1 << 21;
  const Tensor* table = ConstantOf(load.tensor);
  const int64_t most = Bits(load.dtype) >= 32 ? kLargestScanned : gives_positions ? kMostNarrowPositions : -1;
  if (!table || table->size() > most) return {};
  Interval range{0, 0};
  for (int64_t k = 0; k < table->size(); ++k) {
    range = {std::min(range.min, table->At(k)), std::max(range.max, table->At(k))};
  }
  return range;
}

Interval BinaryRange(Op op, bool floors, Interval a, Interval b) {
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
        return y == 0 ? x : floors ? FloorDiv(x, y) : x / y;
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
      return LoadRange(node);
    case Op::kSelect:
    case Op::kGuarded:
      return {std::min(of(1).min, of(2).min), std::max(of(1).max, of(2).max)};
    case Op::kCast:
      if (node.dtype != DType::kIndex) return node.dtype == DType::kBool ? Interval{} : of(0);
      if (node.operands[0].Is(Op::kLoad) && IsInteger(node.operands[0].dtype()) &&
          Bits(node.operands[0].dtype()) < 32) {
        const Interval held = LoadRange(*node.operands[0].node(), true);
        return held == Interval{} ? of(0) : held;
      }
      return {std::clamp(of(0).min, -kIndexLimit, kIndexLimit),
              std::clamp(of(0).max, -kIndexLimit, kIndexLimit)};
    case Op::kNeg:
      return Bounded(of(0)) ? Interval{-of(0).max, -of(0).min} : Interval{};
    case Op::kAbs:
      return Bounded(of(0)) ? Interval{0, std::max(of(0).max, -of(0).min)} : Interval{};
    default:
      break;
  }
  if (node.op < Op::kAdd || node.op > Op::kShiftRight) return {};
  Interval range = BinaryRange(node.op, node.dtype == DType::kIndex, of(0), of(1));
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
