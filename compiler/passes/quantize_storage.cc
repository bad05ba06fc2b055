// Stores activations as i8 or as u8, whichever the target's dot instruction takes. An i8 and the u8 that is
// 128 greater differ in the sign bit, and mean the same if the zero point moves too. A tensor changes its
// type by a flip of that bit after its formula and another after each load. Both then move until a zero point
// absorbs them:
//
//   flip(quantize(x, s, u8(130)))      is      quantize(x, s, i8(2))
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/views.h"
#include "ir/rewrite.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

DType Other(DType type) { return type == DType::kI8 ? DType::kU8 : DType::kI8; }
Expr SignBit(DType type) { return ConstBits(type, type == DType::kI8 ? -128 : 128); }

// A flip that stays outside `q`, for whatever uses it to absorb.
Expr PendingFlip(const Expr& q) { return Bitcast(Other(q.dtype()), q) ^ SignBit(Other(q.dtype())); }

bool IsFlip(const Expr& e) {
  return e.Is(Op::kXor) && IsByte(e.dtype()) && e.operand(1) == SignBit(e.dtype()) &&
         e.operand(0).Is(Op::kBitcast) && e.operand(0).operand(0).dtype() == Other(e.dtype());
}

// `q` with its sign bit flipped, which is pushed as far inside as it goes.
Expr Flip(const Expr& q) {
  if (IsFlip(q)) return q.operand(0).operand(0);
  if (q.Is(Op::kQuantize)) return Quantize(q.operand(0), q.operand(1), Flip(q.operand(2)));
  if (q.Is(Op::kSelect)) return Select(q.operand(0), Flip(q.operand(1)), Flip(q.operand(2)));
  return PendingFlip(q);
}

// `e`, with a flip in its operands absorbed or moved out.
Expr MoveFlip(const Expr& e) {
  // The 128 that a cast has taken over joins the zero point: (q - 128) - z is q - (z + 128).
  if (e.Is(Op::kSub) && e.dtype() == DType::kI32 && e.operand(0).Is(Op::kSub) &&
      e.operand(0).operand(1).Is(Op::kConst)) {
    return e.operand(0).operand(0) - (e.operand(1) + e.operand(0).operand(1));
  }
  if (std::ranges::none_of(e.operands(), IsFlip)) return e;
  if (e.Is(Op::kDequantize) && IsFlip(e.operand(0))) {
    return Dequantize(Flip(e.operand(0)), e.operand(1), Flip(e.operand(2)));
  }
  if (e.Is(Op::kCast) && e.dtype() == DType::kI32) {
    return Centered(Flip(e.operand(0)), Flip(ConstBits(e.operand(0).dtype(), 0)));
  }
  if (!e.Is(Op::kSelect) && !e.Is(Op::kMin) && !e.Is(Op::kMax)) return e;
  Exprs operands = e.operands();
  for (Expr& operand : operands) {
    if (IsByte(operand.dtype())) operand = Flip(operand);
  }
  return PendingFlip(WithOperands(e, operands));
}

// The tensors to flip: those that come from a Quantize, or from others of them, unless something other than
// a formula sees their bytes.
void ChooseTensors(const Graph& graph, DType from, absl::flat_hash_set<Value>& chosen) {
  const auto is_chosen = [&](Value x) { return chosen.contains(x); };
  for (const auto& node : graph.nodes) {
    if (node->types.size() != 1 || node->types[0].dtype != from || Product(node->types[0].shape) == 1)
      continue;
    const auto* op = node->As<ComputeOp>();
    const bool inherits = (op != nullptr || IsView(*node)) && std::ranges::any_of(node->inputs, is_chosen);
    if (inherits || (op != nullptr && op->result.Contains(Op::kQuantize))) chosen.insert(node->value());
  }
  for (const auto& node : graph.nodes) {
    if (node->As<ComputeOp>() || IsView(*node)) continue;
    for (const Value input : node->inputs) chosen.erase(input);
  }
  for (const Value result : graph.results) chosen.erase(result);
  KeepViewsWhole(graph, chosen);
}

class Flipper {
 public:
  Flipper(const Graph& graph, DType type) {
    ForEachGraph(graph, [&](const Graph& region) { ChooseTensors(region, Other(type), chosen_); });
  }

  // The stand-in (see ir/rewrite.h) of a chosen tensor is the flip of the new one.
  std::optional<Values> operator()(const Node& node, const Node& original) {
    const bool flips = original.types.size() == 1 && chosen_.contains(original.value());
    const bool reads = std::ranges::any_of(node.inputs, [&](Value x) { return stored_.contains(x); });
    if (!flips && !reads) return std::nullopt;
    const Value value = node.As<ComputeOp>() ? RebuildFormula(node, flips) : RebuildView(node);
    if (!flips) return Values{value};
    const Value stand_in = Compute(value.shape(), [&](const Indices& i) { return PendingFlip(value(i)); });
    stored_[stand_in] = value;
    return Values{stand_in};
  }

 private:
  Value RebuildView(const Node& node) const {
    Values parts = node.inputs;
    for (Value& part : parts) part = stored_.at(part);
    return AddNode(node.kind, parts, {{parts[0].dtype(), node.types[0].shape}}).value();
  }

  Value RebuildFormula(const Node& node, bool flips) const {
    ComputeOp op = std::get<ComputeOp>(node.kind);
    op.term = ReadStored(op.term);
    if (IsFlip(op.term) && (op.reducer == Reducer::kMax || op.reducer == Reducer::kMin)) {
      const Expr before = Accumulator(op.term.dtype());
      op.term = Flip(op.term);
      op.result = Substitute(op.result, {before}, {PendingFlip(Accumulator(op.term.dtype()))});
    }
    op.result = ReadStored(op.result);
    if (flips) op.result = Flip(op.result);
    return Compute(node.types[0].shape, op);
  }

  Expr ReadStored(const Expr& formula) const {
    return WithoutRepeatedGuards(Transform(formula, [&](const Expr& e) {
      if (!e.Is(Op::kLoad) || !stored_.contains(e.tensor())) return MoveFlip(e);
      const Value x = stored_.at(e.tensor());
      return PendingFlip(Select(InBounds(e.operands(), x.shape()), x(e.operands()), SignBit(x.dtype())));
    }));
  }

  absl::flat_hash_set<Value> chosen_;
  absl::flat_hash_map<Value, Value> stored_;  // The tensor behind each stand-in.
};

}  // namespace

Graph StoreActivationsAs(const Graph& graph, DType type) {
  Flipper flipper(graph, type);
  return Rewrite(graph, std::ref(flipper));
}

}  // namespace onnxcc
