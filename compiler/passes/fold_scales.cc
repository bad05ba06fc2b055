// Folds the affine part of an epilogue, such as a BatchNorm, into the weights and one bias. For fixed s, b
// and t:
//
//   (sum(x * w) + b) * s + t      becomes      sum(x * (w * s)) + (b * s + t)
//
// The scale may vary only along axes that the weights use too. Scaled weights are a new tensor, so
// convolutions that shared theirs no longer do.
#include <algorithm>
#include <cmath>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// whole == accumulator * scale + shift. The shift may be absent.
struct AffinePart {
  Expr whole;
  Expr scale;
  Expr shift;
  int operations = 0;  // How many lie between the accumulator and `whole`.
};

// Grows outwards from the accumulator while there is one user, whose other operand is constant.
AffinePart FindAffinePart(const Expr& result, const Expr& accumulator) {
  AffinePart part{accumulator, Const(accumulator.dtype(), 1)};
  const Exprs all = Subexpressions({result});
  for (;; ++part.operations) {
    Exprs users = all;
    std::erase_if(users, [&](const Expr& e) { return !std::ranges::count(e.operands(), part.whole); });
    if (users.size() != 1 || !IsBasicArithmetic(users[0])) return part;
    const Op op = users[0].op();
    const bool first = users[0].operand(0) == part.whole;
    const Expr other = users[0].operand(first ? 1 : 0);
    if (!IsFixedFormula(other) || (!first && (op == Op::kSub || op == Op::kDiv))) return part;
    if (op == Op::kMul || op == Op::kDiv) {
      part.scale = Binary(op, part.scale, other);
      if (part.shift.defined()) part.shift = Binary(op, part.shift, other);
    } else if (part.shift.defined()) {
      part.shift = Binary(op, part.shift, other);
    } else {
      part.shift = op == Op::kAdd ? other : -other;
    }
    part.whole = users[0];
  }
}

// An infinite weight would turn a zero product into NaN. Replaceable weights are taken to give none.
bool IsFinite(const Expr& table) {
  if (!IsConstantFormula(table)) return true;
  const auto values =
      table.Is(Op::kLoad) ? ConstantOf(table.tensor())->ToDoubles() : std::vector{*table.AsDouble()};
  return std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
}

}  // namespace

Graph FoldScales(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    const auto factors = op ? FactorsOf(*op) : std::nullopt;
    if (!factors || !IsFloat(op->term.dtype()) || !factors->weight.Is(Op::kLoad) ||
        !IsFixedFormula(factors->weight)) {
      return std::nullopt;
    }
    const Expr accumulator = Accumulator(op->term.dtype());
    const AffinePart part = FindAffinePart(op->result, accumulator);
    const Indices outputs = Axes(node.value().shape());
    const Indices weight_axes = AxesUsed(factors->weight, AllAxes(node));
    const bool scales = part.scale.AsDouble() != 1;
    if (!scales && part.operations < 2) return std::nullopt;  // A lone bias is as short as it gets.
    if (AxesUsed(part.scale, outputs) != AxesUsed(part.scale, weight_axes)) return std::nullopt;
    ComputeOp folded = *op;
    if (scales) {
      if (!WorthTabulating(factors->weight, weight_axes)) return std::nullopt;
      const Expr weight = Tabulate(factors->weight * part.scale, weight_axes);
      if (!IsFinite(weight)) return std::nullopt;
      folded.term = factors->data * weight;
    }
    Expr shift = part.shift;
    if (shift.defined() && WorthTabulating(shift, outputs)) shift = Tabulate(shift, AxesUsed(shift, outputs));
    folded.result =
        Substitute(op->result, {part.whole}, {shift.defined() ? accumulator + shift : accumulator});
    return Values{Compute(node.value().shape(), folded)};
  });
}

}  // namespace onnxcc
