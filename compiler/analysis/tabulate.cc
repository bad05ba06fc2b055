#include "analysis/tabulate.h"

#include <algorithm>

#include "analysis/formula.h"
#include "ir/evaluate.h"

namespace onnxcc {

Value Folded(Value value) {
  std::vector<Tensor> inputs;
  Origins names;
  for (Value input : value.node->inputs) {
    if (!ConstantOf(input)) return value;
    inputs.push_back(*ConstantOf(input));
    if (names.empty()) names = input.node->origins;
  }
  if (!FreeSymbols(*value.node).empty()) return value;
  const OriginScope origins(names.empty() ? value.node->origins : names);
  return Constant(Evaluate(*value.node, inputs)[value.result]);
}

Expr Tabulate(const Expr& e, const Indices& axes) {
  if (e.Is(Op::kConst)) return e;
  return Folded(Compute(ExtentsOf(axes), [&](const Indices& i) { return Substitute(e, axes, i); }))(axes);
}

Tensor TableOver(const Expr& e, const Indices& axes) {
  const GraphBuilder scratch;
  const Value table = Compute(ExtentsOf(axes), [&](const Indices& i) { return Substitute(e, axes, i); });
  return *ConstantOf(Folded(table));
}

WithoutRepeats::WithoutRepeats(const Expr& e, const Indices& candidates)
    : formula(e), axes(candidates), quotients(candidates) {
  for (const Expr& quotient : Collect(e, Op::kDiv)) {
    const size_t k = std::ranges::find(axes, quotient.operand(0)) - axes.begin();
    if (k == axes.size() || quotient.operand(1).AsInt().value_or(0) <= 0) continue;
    const Expr own =
        Axis(2 * kSpareAxes + static_cast<int>(k), CeilDiv(axes[k].operand(0), quotient.operand(1)));
    const Expr replaced = Substitute(formula, {quotient}, {own});
    if (Uses(replaced, axes[k]) || !own.Is(Op::kAxis)) continue;
    formula = replaced;
    axes[k] = own;
    quotients[k] = quotient;
  }
}

bool WorthTabulating(const Expr& e, const Indices& axes) {
  int64_t read = 0;
  for (const Expr& load : Collect(e, Op::kLoad)) read += Product(load.tensor().shape()).range().max;
  return Product(ExtentsOf(AxesUsed(e, axes))).range().max <= 2 * read;
}

Value ComputeOrForward(const Shape& shape, const ComputeOp& op) {
  return OnlyCopies(shape, op) ? Reshape(op.result.tensor(), shape) : Compute(shape, op);
}

}  // namespace onnxcc
