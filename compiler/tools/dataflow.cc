#include "tools/dataflow.h"

#include <algorithm>
#include <utility>

#include "ir/shape.h"

namespace onnxcc {
namespace {

// Keeps in `half` the coarser of two 16-bit floats. Any other `type` changes nothing.
void Coarsen(std::optional<DType>& half, std::optional<DType> type) {
  if (type && IsHalf(*type) && half != DType::kBF16) half = type;
}

// Whether the result of the operation tells something about its operands, but does not carry their value.
bool Decides(const Expr& e) {
  switch (e.op()) {
    case Op::kEq:
    case Op::kLt:
    case Op::kLe:
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
    case Op::kNot:
    case Op::kBitcast:
      return true;
    default:
      return e.dtype() == DType::kBool && e.Is(Op::kCast);
  }
}

bool Truncates(const Expr& e) {
  if (e.Is(Op::kFloor) || e.Is(Op::kCeil) || e.Is(Op::kRound)) return true;
  return e.Is(Op::kCast) && IsFloat(e.operand(0).dtype()) && !IsFloat(e.dtype());
}

// Records what one operation does to the values that pass through it.
void RecordOperation(const Expr& e, bool depends_on_inputs, Upstream& own) {
  if (IsInexact(e)) {
    own.rounds = own.has_floats = true;
    Coarsen(own.model_half, e.dtype());
  }
  own.has_floats |= e.Is(Op::kDequantize) || (e.Is(Op::kConst) && IsFloat(e.dtype()));
  if (!e.Is(Op::kQuantize)) return;
  if (Bits(e.dtype()) <= 16) own.requantizations = 1;
  own.rounds_to_bytes |= Bits(e.dtype()) <= 8 && depends_on_inputs;
}

}  // namespace

bool IsInexact(const Expr& operation) {
  if (operation.Is(Op::kQuantize)) return true;
  if (!IsFloat(operation.dtype())) return false;
  // Coordinates and the like follow from positions alone, and their definition fixes how they round.
  if (!operation.Contains(Op::kLoad) && !operation.Contains(Op::kAccumulator) &&
      !operation.Contains(Op::kState))
    return false;
  switch (operation.op()) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kDiv:
    case Op::kPow:
      return true;
    case Op::kCast:
      // An implementation may keep 32 bits where the model asks for 16.
      return IsHalf(operation.dtype()) && IsFloat(operation.operand(0).dtype());
    default:
      return operation.op() >= Op::kSqrt && operation.op() <= Op::kAtanh;
  }
}

Dataflow::Dataflow(const Model& model, Precision precision) : precision_(std::move(precision)) {
  const Graph& graph = model.Meaning();
  for (const Value parameter : graph.parameters) varying_.insert(parameter.node);
  AddGraph(graph);
  for (const Feedback& state : model.states) Link(graph.parameters[state.input], graph.results[state.output]);
}

void Dataflow::Link(Value to, Value from, Use use) { vertices_[to].edges.push_back({from, use}); }

void Dataflow::AddGraph(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (std::ranges::any_of(node->inputs, [&](Value input) { return Varies(*input.node); }))
      varying_.insert(node.get());
    const auto is_exempt = [&](const Origin& origin) {
      return std::ranges::count(precision_.exempt, origin.name) > 0;
    };
    const auto is_gradient = [](const Origin& origin) { return origin.type.ends_with("Grad"); };
    for (const Value value : node->values()) {
      Upstream& own = vertices_[value].own;
      own.has_floats = IsFloat(value.dtype()) && (node->As<ParameterOp>() || node->As<ConstantOp>());
      own.is_gradient = std::ranges::any_of(node->origins, is_gradient);
      const bool is_weight =
          node->As<ConstantOp>() && value.dtype() == DType::kF32 && ConstantOf(value)->size() > 1;
      if (is_weight && std::ranges::none_of(node->origins, is_exempt))
        Coarsen(own.option_half, precision_.weights);
    }
    AddNode(*node);
  }
}

void Dataflow::AddNode(const Node& node) {
  if (const auto* compute = node.As<ComputeOp>()) {
    if (!compute->term.defined()) return AddFormula(node, {compute->result}, {});
    const Expr step = Combine(compute->reducer, Accumulator(compute->term.dtype()), compute->term);
    AddFormula(node, {compute->result, step}, {});
    vertices_[node.value()].own.sums = compute->reducer == Reducer::kSum;
  } else if (const auto* update = node.As<UpdateOp>()) {
    Link(node.value(), node.inputs[0]);
    AddFormula(node, {update->value}, Joined(update->indices, {update->guard}));
  } else if (node.As<SortOp>()) {
    Link(node.value(), node.inputs[0], Use::kDecision);
  } else if (const auto* branch = node.As<IfOp>()) {
    for (const Graph* region : {&branch->then_branch, &branch->else_branch})
      AddRegion(node, *region, {node.inputs.begin() + 1, node.inputs.end()});
    for (const Value result : node.values()) Link(result, node.inputs[0], Use::kDecision);
  } else if (const auto* loop = node.As<LoopOp>()) {
    AddRegion(node, loop->body, node.inputs);
    for (size_t k = 0; k < loop->body.results.size(); ++k) {
      const Value carried = loop->body.parameters[k];
      Link(carried, loop->body.results[k]);
      Link(node.value(static_cast<int>(k)), carried);
      if (loop->conditional) Link(carried, loop->body.parameters[0], Use::kDecision);
    }
  } else if (node.As<CallOp>()) {
    for (const Value result : node.values()) {
      Upstream& own = vertices_[result].own;
      own.has_floats = own.rounds = own.sums = true;
      Coarsen(own.model_half, result.dtype());
      for (const Value input : node.inputs) Link(result, input);
    }
  } else if (node.As<CheckOp>()) {
    Link(node.value(), node.inputs[0]);
  } else if (IsView(node)) {
    for (const Value input : node.inputs) Link(node.value(), input);
  }
}

void Dataflow::AddRegion(const Node& node, const Graph& region, const Values& arguments) {
  for (size_t k = 0; k < arguments.size(); ++k) {
    Link(region.parameters[k], arguments[k]);
    const bool is_carried = node.As<LoopOp>() && k < region.results.size();
    if (Varies(is_carried ? node : *arguments[k].node)) varying_.insert(region.parameters[k].node);
  }
  AddGraph(region);
  for (size_t k = 0; k < region.results.size(); ++k) Link(node.value(static_cast<int>(k)), region.results[k]);
}

void Dataflow::AddFormula(const Node& node, const Exprs& values, const Exprs& decisions) {
  Vertex& vertex = vertices_[node.value()];
  const Use comparison = IsFloat(node.value().dtype()) ? Use::kPiece : Use::kDecision;
  std::vector<std::pair<Expr, Use>> pending;
  absl::flat_hash_set<std::pair<Expr, Use>> seen;
  const auto visit = [&](const Expr& e, Use use) {
    if (seen.emplace(e, use).second) pending.emplace_back(e, use);
  };
  for (const Expr& e : values) visit(e, Use::kValue);
  for (const Expr& e : decisions) visit(e, Use::kDecision);
  while (!pending.empty()) {
    const auto [e, use] = pending.back();
    pending.pop_back();
    if (e.Is(Op::kLoad)) vertex.edges.push_back({e.tensor(), use});
    if (use == Use::kValue) RecordOperation(e, Varies(node), vertex.own);
    for (size_t k = 0; k < e.operands().size(); ++k) {
      const bool is_index = e.Is(Op::kLoad) || e.Is(Op::kState);
      const bool is_compared = Decides(e) || (e.Is(Op::kSelect) && k == 0);
      // A float that becomes an integer passes its error on, and may also fall on either side of a boundary.
      if (is_index || Truncates(e)) visit(e.operand(k), Use::kDecision);
      if (!is_index) visit(e.operand(k), is_compared && use == Use::kValue ? comparison : use);
    }
  }
}

Values Dataflow::Reach(const Values& roots,
                       const std::function<bool(const Vertex&, const Edge&)>& follows) const {
  Values reached;
  absl::flat_hash_set<Value> seen;
  const auto visit = [&](Value value) {
    if (seen.insert(value).second) reached.push_back(value);
  };
  std::ranges::for_each(roots, visit);
  for (size_t next = 0; next < reached.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const Vertex& vertex = vertices_.at(reached[next]);
    for (const Edge& edge : vertex.edges) {
      if (follows(vertex, edge)) visit(edge.source);
    }
  }
  return reached;
}

Values Dataflow::ValueSources(const Values& roots) const {
  return Reach(roots, [](const Vertex&, const Edge& edge) { return edge.use == Use::kValue; });
}

Upstream Dataflow::UpstreamOf(const Values& tensors) const {
  Upstream all;
  for (const Value value : ValueSources(tensors)) {
    const Upstream& own = vertices_.at(value).own;
    all.has_floats |= own.has_floats;
    all.rounds |= own.rounds;
    all.sums |= own.sums;
    all.is_gradient |= own.is_gradient;
    all.requantizations += own.requantizations;
    all.rounds_to_bytes |= own.rounds_to_bytes;
    Coarsen(all.model_half, own.model_half);
    Coarsen(all.option_half, own.option_half);
    const bool is_activation =
        value.dtype() == DType::kF32 && value.node->As<ComputeOp>() && Varies(*value.node);
    if (is_activation && std::ranges::count(tensors, value) == 0)
      Coarsen(all.option_half, precision_.activations);
  }
  return all;
}

absl::flat_hash_set<Value> Dataflow::ScoresOf(const Values& tensors) const {
  Values compared;
  for (const Value value : Reach(tensors, [](const Vertex&, const Edge&) { return true; })) {
    for (const Edge& edge : vertices_.at(value).edges) {
      if (edge.use == Use::kDecision) compared.push_back(edge.source);
    }
  }
  // A maximum is compared with the elements that it came from, so the search goes back to where both were
  // last rounded.
  const auto is_exact = [](const Vertex& vertex, const Edge& edge) {
    return !vertex.own.rounds && edge.use == Use::kValue;
  };
  absl::flat_hash_set<Value> scores;
  for (const Value value : Reach(compared, is_exact)) {
    if (vertices_.at(value).own.rounds && Varies(*value.node)) scores.insert(value);
  }
  return scores;
}

absl::flat_hash_set<Value> Dataflow::RequantizedBefore(const Values& tensors) const {
  Values quantized = ValueSources(tensors);
  std::erase_if(quantized, [&](Value value) { return vertices_.at(value).own.requantizations == 0; });
  const Values sources = ValueSources(quantized);
  return {sources.begin(), sources.end()};
}

}  // namespace onnxcc
