// A causal mask makes the score of key k minus infinity for all k > q. From there the stages are followed
// with two abstract values: a masked score is "lowest", and its exponential is "zero". A maximum ignores the
// first and a sum the second, so if all that depends on the masked keys ends in such reductions, no stage
// needs to visit them:
//
//   s = select(k <= q, ..., -inf)    lowest
//   m = max over k of s              ignores it
//   e = exp(s - m)                   zero
//   o = sum over k of e * v          ignores it
//
// As with padding, a NaN or an infinity in a value that is skipped has no effect.
#include "plan/masked_keys.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"

namespace onnxcc {
namespace {

// Exporters also mask with the least finite float. Added to any real score, this much leaves it without
// weight.
constexpr double kLargestMaskValue = -1e30;
// The keys end at a multiple of this, so that they fill whole register tiles.
constexpr int64_t kKeyMultiple = 64;

enum class Masked : uint8_t { kLowest, kZero };

bool IsMaskValue(const Expr& e) {
  return IsFloat(e.dtype()) && e.AsDouble().value_or(0) <= kLargestMaskValue;
}

// The conditions without which `score` is a mask value.
Exprs VisibleWhere(const Expr& score) {
  if (IsTooLargeAsTree(score)) return {};
  if (score.Is(Op::kAdd)) return Joined(VisibleWhere(score.operand(0)), VisibleWhere(score.operand(1)));
  if (!score.Is(Op::kSelect)) return {};
  if (IsMaskValue(score.operand(2)))
    return Joined(Conjuncts(score.operand(0)), VisibleWhere(score.operand(1)));
  if (IsMaskValue(score.operand(1)))
    return Joined(Conjuncts(!score.operand(0)), VisibleWhere(score.operand(2)));
  return {};
}

// A finite mask value has weight in a row where everything is masked. So it counts only if the first key is
// always visible, and no data can mask it.
bool MaskHasNoWeight(const Expr& score, const Expr& key) {
  const bool finite = std::ranges::any_of(
      Collect(score, Op::kConst), [](const Expr& e) { return IsMaskValue(e) && e != Lowest(e.dtype()); });
  const auto holds_at_first = [&](const Expr& condition) {
    return Proven(Substitute(condition, {key}, {0}));
  };
  return !finite || (!score.Contains(Op::kLoad) && std::ranges::all_of(VisibleWhere(score), holds_at_first));
}

struct KeyLimit {
  Expr key;  // An axis of the scores.
  Expr end;  // No query of the tile sees a key from here on.
};

std::optional<KeyLimit> FindKeyLimit(const Node& scores, const Region& tile) {
  const Expr& score = scores.As<ComputeOp>()->result;
  const Indices axes = Axes(scores.value().shape());
  for (const Expr& condition : VisibleWhere(score)) {
    const bool compares = condition.Is(Op::kLt) || condition.Is(Op::kLe);
    if (!compares || condition.operand(0).dtype() != DType::kIndex || condition.Contains(Op::kLoad)) continue;
    // The condition is `slack >= 0`. Each axis of the tile is taken where that shows the most keys.
    Expr slack = condition.operand(1) - condition.operand(0) - (condition.Is(Op::kLt) ? 1 : 0);
    bool linear = true;
    for (const auto& [axis, start, count] : tile) {
      const std::optional<int64_t> slope = Coefficient(slack, axes[axis]).value_or(axes[axis]).AsInt();
      linear &= slope.has_value();
      slack = Substitute(slack, {axes[axis]}, {slope > 0 ? start + count - 1 : start});
    }
    const Indices others = Collect(slack, Op::kAxis);
    if (!linear || others.size() != 1 || Coefficient(slack, others[0]) != Expr(-1) ||
        !MaskHasNoWeight(score, others[0]))
      continue;
    const Expr& key = others[0];
    const Expr visible = Max(slack + key + 1, 1);
    return KeyLimit{key, Min(CeilDiv(visible, kKeyMultiple) * kKeyMultiple, key.operand(0))};
  }
  return std::nullopt;
}

// Follows the masked keys through the stages after the scores.
class MaskPropagation {
 public:
  MaskPropagation(Value scores, const Expr& key) : extent_(key.operand(0)) {
    tensors_[scores] = {static_cast<int>(key.payload()), Masked::kLowest};
  }

  bool ReadsMasked(const Node& node) const {
    return std::ranges::any_of(LoadsOf(*node.As<ComputeOp>()),
                               [&](const Expr& load) { return IsMasked(load.tensor()); });
  }

  // For a node that reads something masked, its axis that runs along the keys. Nothing, if it needs the
  // masked keys.
  std::optional<Expr> Visit(const Node& node) {
    const ComputeOp& op = *node.As<ComputeOp>();
    Expr key;
    for (const Expr& load : LoadsOf(op)) {
      if (!tensors_.contains(load.tensor())) continue;
      const Expr& index = load.operand(tensors_.at(load.tensor()).axis);
      if (!index.Is(Op::kAxis) || index.operand(0) != extent_ || (key.defined() && index != key))
        return std::nullopt;
      key = index;
    }
    if (key.payload() >= node.value().rank()) {
      const std::optional<Masked> term = ValueOf(op.term, key);
      const bool ignored = (op.reducer == Reducer::kMax && term == Masked::kLowest) ||
                           (op.reducer == Reducer::kSum && term == Masked::kZero);
      return ignored ? std::optional(key) : std::nullopt;
    }
    const std::optional<Masked> result = ValueOf(op.result, key);
    if (!result) return std::nullopt;
    tensors_[node.value()] = {static_cast<int>(key.payload()), *result};
    return key;
  }

  bool IsMasked(Value tensor) const { return tensors_.contains(tensor); }

 private:
  struct MaskedTensor {
    int axis;
    Masked value;
  };

  // What `e` is at a masked key, if that is known.
  std::optional<Masked> ValueOf(const Expr& e, const Expr& key) const {
    const auto is = [&](size_t k, Masked value) { return ValueOf(e.operand(k), key) == value; };
    const auto zero_if = [](bool holds) { return holds ? std::optional(Masked::kZero) : std::nullopt; };
    switch (e.op()) {
      case Op::kConst:
        return zero_if(e.AsDouble() == 0);
      case Op::kLoad:
        return IsMasked(e.tensor()) ? std::optional(tensors_.at(e.tensor()).value) : std::nullopt;
      case Op::kCast:
        return IsFloat(e.dtype()) ? ValueOf(e.operand(0), key) : std::nullopt;
      case Op::kSub:
        return is(0, Masked::kLowest) && !Uses(e.operand(1), key) ? std::optional(Masked::kLowest)
                                                                  : std::nullopt;
      case Op::kExp:
        return zero_if(is(0, Masked::kLowest));
      case Op::kMul:
        return zero_if(is(0, Masked::kZero) || is(1, Masked::kZero));
      case Op::kDiv:
        return zero_if(is(0, Masked::kZero));
      case Op::kSelect:
        return zero_if(is(1, Masked::kZero) && is(2, Masked::kZero));
      default:
        return std::nullopt;
    }
  }

  Expr extent_;
  absl::flat_hash_map<Value, MaskedTensor> tensors_;
};

// Tries the stage `first` as the scores.
bool SkipFrom(const TileGroup& group, size_t first, std::vector<Region>& regions) {
  const Node& scores = *group.stages[first].node;
  const std::optional<KeyLimit> limit = FindKeyLimit(scores, regions[first]);
  if (!limit) return false;
  MaskPropagation propagation(scores.value(), limit->key);
  std::vector<std::pair<size_t, Expr>> keys = {{first, limit->key}};  // The stages to cut, with their axes.
  for (size_t k = first + 1; k < group.stages.size(); ++k) {
    const Node& node = *group.stages[k].node;
    if (!propagation.ReadsMasked(node)) continue;
    const std::optional<Expr> key = propagation.Visit(node);
    if (!key) return false;
    keys.emplace_back(k, *key);
  }
  // The result that leaves the group must be whole.
  if (propagation.IsMasked(group.stages.back().node->value())) return false;
  for (const auto& [stage, key] : keys)
    regions[stage].push_back({static_cast<int>(key.payload()), 0, limit->end});
  return true;
}

}  // namespace

bool SkipMaskedKeys(const TileGroup& group, std::vector<Region>& regions) {
  for (size_t first = 0; first < group.stages.size(); ++first) {
    if (SkipFrom(group, first, regions)) return true;
  }
  return false;
}

}  // namespace onnxcc
