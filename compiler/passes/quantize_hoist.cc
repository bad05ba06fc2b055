// Fusion stops at a Concat or a Reshape, which would leave a float tensor between two quantised layers:
//
//   Quantize(Concat(Dequantize(a), Conv(b)))  becomes  Concat(Quantize(Dequantize(a)), Quantize(Conv(b)))
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

using Function = std::function<Expr(const Expr&)>;

constexpr int kMostViews = 64;  // In a row; bounds the recursion.

// Whether `e` depends on nothing but the value of `load`.
bool IsFunctionOf(const Expr& e, const Expr& load) {
  const Expr rest = Substitute(e, {load}, {Accumulator(load.dtype())});
  return !e.Contains(Op::kAccumulator) && !rest.Contains(Op::kAxis) && !rest.Contains(Op::kSymbol) &&
         !rest.Contains(Op::kLoad) && !rest.Contains(Op::kState);
}

class Hoister {
 public:
  explicit Hoister(const Graph& graph) : uses_(CountUses(graph)) {}

  std::optional<Values> operator()(const Node& node, const Node& original) {
    if (node.types.size() != 1) return std::nullopt;
    Value value = node.value();
    if (const auto* op = node.As<ComputeOp>(); op != nullptr && op->result.Contains(Op::kQuantize)) {
      ComputeOp hoisted = *op;
      hoisted.result = Transform(op->result, [&](const Expr& e) { return Hoist(e); });
      if (hoisted.result != op->result)
        value = ComputeOrForward(value.shape(), MapFormula(hoisted, WithoutRepeatedGuards));
    }
    if (uses_[original.value()] == 1) unshared_.insert(value);
    return Values{value};
  }

 private:
  // Whether a function of `x` can be computed in place of `x`, and nothing is computed twice for it.
  bool Absorbs(Value x) const {
    const auto* op = x.node->As<ComputeOp>();
    if (op != nullptr && op->result.Is(Op::kDequantize) && !op->term.defined()) return true;
    return unshared_.contains(x) && (op != nullptr || IsView(*x.node));
  }

  // Only a function of the element alone may move: its producer has other axes than its reader.
  Expr Hoist(const Expr& quantize) {
    if (!quantize.Is(Op::kQuantize)) return quantize;
    if (const Expr choice = quantize.operand(0); choice.Is(Op::kSelect) && choice.operand(2).Is(Op::kConst)) {
      const Expr chosen = Substitute(quantize, {choice}, {choice.operand(1)});
      if (const Expr hoisted = Hoist(chosen); hoisted != chosen)
        return Select(choice.operand(0), hoisted, Substitute(quantize, {choice}, {choice.operand(2)}));
    }
    for (const Expr& load : Collect(quantize, Op::kLoad)) {
      if (!IsFloat(load.dtype()) || !Absorbs(load.tensor()) || !IsFunctionOf(quantize, load)) continue;
      const Function f = [&](const Expr& x) { return Substitute(quantize, {load}, {x}); };
      return Select(InBounds(load.operands(), load.tensor().shape()),
                    Apply(f, load.tensor())(load.operands()), f(ConstBits(load.dtype(), 0)));
    }
    return quantize;
  }

  // The tensor of `f` of each element of `x`, with `f` pushed through the views into the producers.
  Value Apply(const Function& f, Value x, int depth = 0) {
    if (!Absorbs(x) || depth == kMostViews)
      return Compute(x.shape(), [&](const Indices& i) { return f(x(i)); });
    if (const auto* compute = x.node->As<ComputeOp>()) {
      const OriginScope origins(x.node->origins);
      ComputeOp op = *compute;
      op.result = f(op.result);
      return Compute(x.shape(), op);
    }
    Values parts = x.node->inputs;
    for (Value& part : parts) part = Apply(f, part, depth + 1);
    const auto* concat = x.node->As<ConcatOp>();
    return concat != nullptr ? Concat(parts, concat->axis) : Reshape(parts[0], x.shape());
  }

  UseCounts uses_;
  absl::flat_hash_set<Value> unshared_;  // The new values that have one reader.
};

}  // namespace

Graph HoistQuantize(const Graph& graph) {
  Hoister hoister(graph);
  return Rewrite(graph, std::ref(hoister));
}

}  // namespace onnxcc
