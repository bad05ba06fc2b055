// Dead code elimination for control flow. Each region is inlined into a new one, over the outer values, and
// closed again. That captures only what is still read, and repeats constants inside. Results that nobody
// reads are left out on the way, and a constant condition leaves only its branch:
//
//   %a, %b = if(%c, %x, %y) (%p, %q) { return %p, %q } else ...      with %b unread, becomes
//   %a = if(%c, %x) (%p) { return %p } else ...
#include <algorithm>

#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/preparation.h"

namespace onnxcc {
namespace {

Values KeptOf(const Values& values, const std::vector<bool>& keep) {
  Values kept;
  for (size_t k = 0; k < keep.size(); ++k) {
    if (keep[k]) kept.push_back(values[k]);
  }
  return kept;
}

// `all`, with the kept ones replaced in order.
Values WithKeptReplaced(Values all, const std::vector<bool>& keep, const Values& replacements) {
  for (size_t k = 0, next = 0; k < keep.size(); ++k) {
    if (keep[k]) all[k] = replacements[next++];
  }
  return all;
}

Values SimplifyIf(const Node& node, const IfOp& op, const std::vector<bool>& read) {
  const Values arguments(node.inputs.begin() + 1, node.inputs.end());
  if (const Tensor* condition = ConstantOf(node.inputs[0])) {
    return Inline(condition->At(0) ? op.then_branch : op.else_branch, arguments);
  }
  const Values results = If(
      node.inputs[0], [&] { return KeptOf(Inline(op.then_branch, arguments), read); },
      [&] { return KeptOf(Inline(op.else_branch, arguments), read); });
  return WithKeptReplaced(node.values(), read, results);
}

// A carried tensor is needed if it is read after the loop, or by the next value of one that is needed.
std::vector<bool> NeededState(const LoopOp& op, std::vector<bool> needed) {
  if (op.conditional) needed[0] = true;
  for (std::vector<bool> before; before != needed;) {
    before = needed;
    GraphBuilder builder;
    for (const auto& node : op.body.nodes) builder.Append(node);
    const UseCounts uses = CountUses(builder.Finish(KeptOf(op.body.results, needed)));
    for (size_t k = 0; k < needed.size(); ++k) needed[k] = needed[k] || uses.contains(op.body.parameters[k]);
  }
  return needed;
}

Values SimplifyLoop(const Node& node, const LoopOp& op, const std::vector<bool>& read) {
  const std::vector<bool> needed = NeededState(op, read);
  LoopOp open{op.counter, op.trips, op.conditional};
  {
    GraphBuilder builder;
    Values carried;
    for (Value initial : KeptOf(node.inputs, needed)) carried.push_back(Parameter(TypeOf(initial)));
    open.body =
        builder.Finish(KeptOf(Inline(op.body, WithKeptReplaced(node.inputs, needed, carried)), needed));
  }
  return WithKeptReplaced(node.values(), needed, Loop(std::move(open), KeptOf(node.inputs, needed)));
}

}  // namespace

Graph SimplifyRegions(const Graph& graph) {
  const UseCounts uses = CountUses(graph);
  const Graph simplified =
      Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
        std::vector<bool> read;
        for (Value value : original.values()) read.push_back(uses.contains(value));
        if (const auto* op = node.As<IfOp>()) return SimplifyIf(node, *op, read);
        if (const auto* op = node.As<LoopOp>()) return SimplifyLoop(node, *op, read);
        const Tensor* holds = node.As<CheckOp>() ? ConstantOf(node.inputs[1]) : nullptr;
        if (holds && holds->At(0)) return Values{node.inputs[0]};
        return std::nullopt;
      });
  return MarkFixedCaptures(simplified);
}

}  // namespace onnxcc
