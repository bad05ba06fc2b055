// A node computes in floats if any of its operations takes or gives one, other than those that only move it.
// The conversions at the model's ports are allowed, so they are first cut out of the formulas.
#include "passes/require_integer.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr size_t kMostNodesNamed = 20;

using Tensors = absl::flat_hash_set<Value>;

bool ComputesInFloat(const Expr& formula) {
  return std::ranges::any_of(Subexpressions({formula}), [](const Expr& e) {
    const bool moves = e.operands().empty() || e.Is(Op::kLoad) || e.Is(Op::kState) || e.Is(Op::kSelect) ||
                       e.Is(Op::kBitcast);
    const auto is_float = [](const Expr& part) { return IsFloat(part.dtype()); };
    return !moves && (is_float(e) || std::ranges::any_of(e.operands(), is_float));
  });
}

bool OnlyMoves(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  return op ? !op->term.defined() && !ComputesInFloat(op->result) : IsView(node);
}

// The inputs and their copies.
Tensors NearInputs(const Graph& graph) {
  Tensors near(graph.parameters.begin(), graph.parameters.end());
  for (const auto& node : graph.nodes) {
    const auto is_near = [&](Value input) { return near.contains(input) || ConstantOf(input); };
    if (OnlyMoves(*node) && std::ranges::all_of(node->inputs, is_near)) near.insert(node->value());
  }
  return near;
}

// The outputs and what they are copies of.
Tensors NearOutputs(const Graph& graph) {
  Tensors near(graph.results.begin(), graph.results.end());
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    if (OnlyMoves(node) && near.contains(node.value())) near.insert(node.inputs.begin(), node.inputs.end());
  }
  return near;
}

// Whether `x` is an element of a float input, times and plus constants.
bool IsScaledInput(const Expr& x, const Tensors& inputs) {
  if (x.Is(Op::kLoad)) return inputs.contains(x.tensor());
  if (x.Is(Op::kSelect))
    return !x.operand(0).Contains(Op::kLoad) && x.operand(2).Is(Op::kConst) &&
           IsScaledInput(x.operand(1), inputs);
  if (!IsBasicArithmetic(x)) return false;
  if (IsConstantFormula(x.operand(1))) return IsScaledInput(x.operand(0), inputs);
  return !x.Is(Op::kDiv) && IsConstantFormula(x.operand(0)) && IsScaledInput(x.operand(1), inputs);
}

// `formula` with the conversions of inputs, and of an output if it gives one, taken out.
Expr WithoutConversions(const Expr& formula, const Tensors& inputs, bool gives_output) {
  return Transform(formula, [&](const Expr& e) {
    const bool converts_input = e.Is(Op::kQuantize) && IsScaledInput(e.operand(0), inputs);
    const bool converts_output = gives_output && e.Is(Op::kDequantize) && !ComputesInFloat(e.operand(0));
    // An accumulator serves as an opaque leaf.
    return converts_input || converts_output ? Accumulator(e.dtype()) : e;
  });
}

bool RunsInFloat(const Node& node, const Tensors& inputs, const Tensors& outputs) {
  const auto* op = node.As<ComputeOp>();
  if (op && op->term.defined() && IsFloat(op->term.dtype())) return true;
  const auto is_float = [](Value value) { return IsFloat(value.dtype()); };
  if (node.As<CallOp>() && std::ranges::any_of(node.inputs, is_float)) return true;
  return std::ranges::any_of(ExpressionsOf(node), [&](const Expr& formula) {
    return ComputesInFloat(WithoutConversions(formula, inputs, outputs.contains(node.value())));
  });
}

}  // namespace

void RequireInteger(const Graph& graph) {
  const Tensors inputs = NearInputs(graph);
  const Tensors outputs = NearOutputs(graph);
  Strings names;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      if (!RunsInFloat(*node, inputs, outputs)) continue;
      for (const Origin& origin : node->origins) {
        if (!origin.type.empty()) AddNew(names, {Cat(origin)});
      }
      if (names.empty()) names.push_back(Cat("the kernel that gives ", TypeOf(node->value())));
    }
  });
  if (names.empty()) return;
  const size_t others = names.size() - std::min(names.size(), kMostNodesNamed);
  names.resize(names.size() - others);
  Unsupported("--require-integer: these nodes run in floating point\n    ", Join(names, "\n    "),
              others > 0 ? Cat("\n    and ", others, " more") : "",
              "\n  --quantize makes integers of most layers that --keep-f32 does not name; --outputs leaves "
              "last nodes out");
}

}  // namespace onnxcc
