// Fusion first finds the whole of each layer, such as a product with its BatchNorm and its Relu, and the
// splitter then cuts what is too much for integers. Fusion must not cross into a layer that stays float, nor
// into or out of a softmax. There the tensor is handed through a fence: a call, which no pass sees through.
// The fences are removed again once fusion is done.
#include "quantizer/layers.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>

#include "analysis/fixed.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/passes.h"
#include "passes/precision.h"
#include "quantizer/splitter.h"

namespace onnxcc {
namespace {

constexpr std::string_view kIntoFloat = "into a float layer";
constexpr std::string_view kIntoSoftmax = "into a softmax";
constexpr std::string_view kOutOfSoftmax = "out of a softmax";

using Nodes = absl::flat_hash_set<const Node*>;

Value Fenced(Value x, std::string_view fence) {
  return AddNode(CallOp{std::string(fence)}, {x}, {TypeOf(x)}).value();
}

bool IsFence(const Node& node, std::string_view fence) {
  return node.As<CallOp>() && node.As<CallOp>()->function == fence;
}

// The node behind operand `k` of a formula that applies `op` to loads, or null.
const Node* OperandOf(const Node* node, Op op, size_t k) {
  const auto* compute = node ? node->As<ComputeOp>() : nullptr;
  if (!compute || compute->term.defined() || !compute->result.Is(op)) return nullptr;
  const Expr& operand = compute->result.operand(k);
  return operand.Is(Op::kLoad) ? operand.tensor().node : nullptr;
}

// The node whose elements `node` reduces with `reducer`, or null.
const Node* ReducedBy(const Node* node, Reducer reducer) {
  const auto* compute = node ? node->As<ComputeOp>() : nullptr;
  return compute && compute->reducer == reducer && compute->term.Is(Op::kLoad) ? compute->term.tensor().node
                                                                               : nullptr;
}

// The nodes of `exp(x - max(x)) * (1 / sum(exp(x - max(x))))`, as the importer spells it.
struct SoftmaxSteps {
  const Node* top;
  const Node* shifted;
  const Node* exponential;
  const Node* sum;
};

std::optional<SoftmaxSteps> StepsOfSoftmax(const Node* last) {
  for (const size_t side : {0, 1}) {
    const Node* exponential = OperandOf(last, Op::kMul, side);
    const Node* sum = OperandOf(OperandOf(last, Op::kMul, 1 - side), Op::kDiv, 1);
    const Node* shifted = OperandOf(exponential, Op::kExp, 0);
    const Node* top = OperandOf(shifted, Op::kSub, 1);
    const Node* x = OperandOf(shifted, Op::kSub, 0);
    if (x && ReducedBy(sum, Reducer::kSum) == exponential && ReducedBy(top, Reducer::kMax) == x &&
        last->value().dtype() == DType::kF32) {
      return SoftmaxSteps{top, shifted, exponential, sum};
    }
  }
  return std::nullopt;
}

// A small probability rounds to zero, so its logarithm is taken from the scores: `x - max(x) - log(sum)`. The
// steps are copied, since the softmax may have other readers.
std::optional<Values> AsLogSoftmax(const Node& node, const Node&) {
  const std::optional<SoftmaxSteps> steps = StepsOfSoftmax(OperandOf(&node, Op::kLog, 0));
  if (!steps || steps->shifted->value().shape() != node.value().shape() ||
      node.As<ComputeOp>()->result.operand(0).operands() != Axes(node.value().shape())) {
    return std::nullopt;
  }
  Values inputs = steps->shifted->inputs;
  std::ranges::replace(inputs, steps->top->value(), WithInputs(*steps->top, steps->top->inputs).value());
  const Value shifted = WithInputs(*steps->shifted, inputs).value();
  const Value sum = WithInputs(*steps->sum, WithInputs(*steps->exponential, {shifted}).values()).value();
  const Value logarithm = Compute(sum.shape(), [&](const Indices& i) { return Log(sum(i)); });
  return Values{
      Compute(shifted.shape(), [&](const Indices& i) { return shifted(i) - logarithm(Axes(sum.shape())); })};
}

// A quantised number is never infinite, so a test for that is always false.
Expr WithoutTestsForInfinity(const Expr& formula) {
  return Transform(formula, [](const Expr& e) {
    const auto is_infinite = [](const Expr& x) { return std::isinf(x.AsDouble().value_or(0)); };
    return e.Is(Op::kEq) && std::ranges::any_of(e.operands(), is_infinite) ? Bool(false) : e;
  });
}

bool StaysFloat(const Node& node, const Strings& exempt) {
  return IsNamedIn(exempt, node) || std::ranges::any_of(node.inputs, [&](Value input) {
           return ConstantOf(input) && IsNamedIn(exempt, *input.node);
         });
}

Graph WithFences(const Graph& graph, const Strings& exempt) {
  Nodes first_steps;
  Nodes last_steps;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      const std::optional<SoftmaxSteps> steps = StepsOfSoftmax(node.get());
      if (!steps || StaysFloat(*node, exempt)) continue;
      first_steps.insert({steps->top, steps->shifted});
      last_steps.insert(node.get());
    }
  });
  absl::flat_hash_map<std::pair<Value, std::string_view>, Value> fences;
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (!node.As<ComputeOp>()) return std::nullopt;
    if (last_steps.contains(&original)) return Values{Fenced(node.value(), kOutOfSoftmax)};
    const bool starts_softmax = first_steps.contains(&original);
    if (!starts_softmax && !StaysFloat(node, exempt))
      return Values{
          Compute(node.value().shape(), MapFormula(*node.As<ComputeOp>(), WithoutTestsForInfinity))};
    Values inputs = node.inputs;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Node& producer = *original.inputs[k].node;
      const bool crosses = starts_softmax ? !first_steps.contains(&producer)
                                          : !StaysFloat(producer, exempt) && PhaseOf(producer) == Phase::kRun;
      if (!crosses) continue;
      const std::string_view kind = starts_softmax ? kIntoSoftmax : kIntoFloat;
      Value& fence = fences[{inputs[k], kind}];
      if (!fence.defined()) fence = Fenced(inputs[k], kind);
      inputs[k] = fence;
    }
    return WithInputs(node, inputs).values();
  });
}

// Whether the node only scales and shifts a float input. That stays float, as a part of the input's
// conversion.
bool ConvertsInput(const Node& node, const Values& inputs) {
  const ComputeOp& op = *node.As<ComputeOp>();
  Exprs loads = LoadsOf(op);
  std::erase_if(loads, IsConstantFormula);
  if (op.term.defined() || loads.size() != 1 || std::ranges::count(inputs, loads[0].tensor()) == 0)
    return false;
  const Expr x = Accumulator(DType::kF32);  // A product of two of these is no sum.
  return loads[0].dtype() == DType::kF32 && op.result.dtype() == DType::kF32 &&
         UnpaddedElement(op.result) != loads[0] && Splitter::IsSum(Substitute(op.result, loads, {x}));
}

bool HasIntegerForm(const Node& node) {
  const ComputeOp& op = *node.As<ComputeOp>();
  const Exprs parts = Subexpressions({op.term, op.result});
  const auto is_other_float = [](const Expr& e) {
    return IsFloat(e.dtype()) && e.dtype() != DType::kF32 && !IsConstantFormula(e);
  };
  if (std::ranges::any_of(parts, is_other_float) || std::ranges::count(parts, DType::kF32, &Expr::dtype) == 0)
    return false;
  // The samples need not show every value of a run-time size.
  const auto is_size = [](const Expr& e) {
    return e.Is(Op::kCast) && IsFloat(e.dtype()) && e.Contains(Op::kSymbol) && !e.Contains(Op::kLoad);
  };
  if (std::ranges::any_of(parts, is_size)) return false;
  if (!op.term.defined()) return true;
  const std::optional<Factors> factors = FactorsOf(op);
  return op.reducer != Reducer::kProduct && !IsConstantFormula(op.term) &&
         (StaticDims(op.window) || !factors || !IsConstantFormula(factors->weight));
}

// The writes of a loop's sequence only move elements, which a node before them rounds to the sequence's
// levels.
std::optional<Values> SplitUpdate(const Node& node, Layers& layers) {
  UpdateOp op = *node.As<UpdateOp>();
  const auto reads_state = [](const Expr& e) { return e.Contains(Op::kState); };
  if (node.value().dtype() != DType::kF32 || ReadsInitial(node) ||
      std::ranges::any_of(ExpressionsOf(node), reads_state))
    return std::nullopt;
  const Value written = Splitter(layers.roles).Split(op.domain, {op.value});
  if (layers.RoleOf(*written.node) == Role::kMovement) layers.roles[written.node->lineage] = Role::kSum;
  op.value = written(Axes(op.domain));
  const Node& update = AddNode(std::move(op), {node.inputs[0]}, node.types);
  layers.roles[update.lineage] = Role::kMovement;
  return update.values();
}

// The parts of an output, such as the two states of an LSTM, keep levels of their own if they are joined
// after they have become floats again.
void MoveOutputsAsFloats(Layers& layers) {
  absl::flat_hash_set<Value> computed_with;
  for (size_t k = layers.graph.nodes.size(); k-- > 0;) {
    const Node& node = *layers.graph.nodes[k];
    const auto* op = node.As<ComputeOp>();
    const bool only_moves =
        layers.RoleOf(node) == Role::kMovement && (op ? !op->term.defined() : IsView(node));
    if (only_moves && !computed_with.contains(node.value())) {
      layers.roles[node.lineage] = Role::kFloat;
    } else {
      computed_with.insert(node.inputs.begin(), node.inputs.end());
    }
  }
}

// Likewise each slice of a float input that is read at a constant index is cut out before it is rounded, so
// that it gets levels of its own.
ComputeOp WithPartsOfInputs(const ComputeOp& op, const Values& inputs) {
  const auto with_part = [&](const Expr& e) {
    if (!e.Is(Op::kLoad) || e.dtype() != DType::kF32 || std::ranges::count(inputs, e.tensor()) == 0) return e;
    Shape shape = e.tensor().shape();
    Indices fixed = e.operands();
    Indices rest = e.operands();
    for (size_t k = 0; k < shape.size(); ++k) {
      if (fixed[k].AsInt()) {
        shape[k] = 1;
        rest[k] = 0;
      } else {
        fixed[k] = 0;
      }
    }
    if (shape == e.tensor().shape()) return e;
    return Compute(shape, [&](Indices i) {
      std::ranges::transform(i, fixed, i.begin(), std::plus());
      return e.tensor()(i);
    })(rest);
  };
  return MapFormula(op, [&](const Expr& formula) { return Transform(formula, with_part); });
}

// The role of each node between the fences of a softmax.
absl::flat_hash_map<const Node*, Role> SoftmaxRoles(const Graph& graph) {
  absl::flat_hash_map<const Node*, Role> roles;
  const auto is_inside = [&](Value x) { return roles.contains(x.node) || IsFence(*x.node, kIntoSoftmax); };
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      if (IsFence(*node, kOutOfSoftmax)) {
        if (const auto last = roles.find(node->inputs[0].node); last != roles.end())
          last->second = Role::kSoftmax;
      } else if (std::ranges::any_of(node->inputs, is_inside)) {
        roles.emplace(node.get(), Role::kInsideSoftmax);
      }
    }
  });
  return roles;
}

}  // namespace

Role Layers::RoleOf(const Node& node) const {
  const auto found = roles.find(node.lineage);
  if (found != roles.end()) return found->second;
  return IsView(node) ? Role::kMovement : Role::kFloat;
}

std::optional<Factors> Layers::WeightedProduct(const Node& node) const {
  if (RoleOf(node) != Role::kSum) return std::nullopt;
  std::optional<Factors> factors = FactorsOf(*node.As<ComputeOp>());
  const bool weighted = factors && factors->weight.Is(Op::kLoad) && factors->weight.dtype() == DType::kF32 &&
                        IsConstantFormula(factors->weight);
  return weighted ? factors : std::nullopt;
}

ComputeOp WithWeightTable(const Shape& shape, ComputeOp op, const Expr& data, const Expr& weight) {
  const Indices outputs = Axes(shape);
  const Indices channels = AxesUsed(weight, outputs);
  const Indices batch = AxesUsed(data, channels);
  Indices own = channels;
  std::erase_if(own, [&](const Expr& axis) { return std::ranges::count(batch, axis) > 0; });
  op.term = data * Tabulate(weight, Joined(Joined(batch, Axes(op.window, std::ssize(shape))), own));
  return op;
}

Layers SplitIntoLayers(const Graph& graph, const Strings& exempt) {
  const Graph fused = FoldScales(Simplified(WithFences(Rewrite(graph, AsLogSoftmax), exempt)));
  const absl::flat_hash_map<const Node*, Role> softmax_roles = SoftmaxRoles(fused);
  Layers layers;
  layers.graph = Rewrite(fused, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (node.As<CallOp>()) return node.inputs;
    if (StaysFloat(node, exempt)) return std::nullopt;
    if (node.As<UpdateOp>()) return SplitUpdate(node, layers);
    if (!node.As<ComputeOp>()) return std::nullopt;
    if (softmax_roles.contains(&original)) {
      layers.roles[node.lineage] = softmax_roles.at(&original);
      return std::nullopt;
    }
    if (!HasIntegerForm(node) || ConvertsInput(node, fused.parameters)) return std::nullopt;
    const ComputeOp op = WithPartsOfInputs(*node.As<ComputeOp>(), fused.parameters);
    return Values{Splitter(layers.roles).Split(node.value().shape(), op)};
  });
  layers.graph = EliminateCommonNodes(layers.graph);
  MoveOutputsAsFloats(layers);
  return layers;
}

}  // namespace onnxcc
