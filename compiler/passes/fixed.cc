#include "passes/fixed.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// The type of origin that marks a fixed parameter.
constexpr std::string_view kInitializer = "Initializer";

// When a tensor can first be known. A node is as late as its latest input.
enum class Stage : uint8_t { kCompilation, kPreparation, kRun };

Stage OwnStage(const Node& node) {
  if (node.As<ParameterOp>()) {
    return !node.origins.empty() && node.origins[0].type == kInitializer ? Stage::kPreparation : Stage::kRun;
  }
  const bool acts = node.As<CallOp>() || node.As<SizeOp>() || node.As<CheckOp>();
  return acts || !FreeSymbols(node).empty() ? Stage::kRun : Stage::kCompilation;
}

Stage StageOf(const Node& root) {
  // Nodes never change, so an answer is kept. Otherwise each question would walk back to the parameters.
  thread_local absl::flat_hash_map<int64_t, Stage> stages;
  for (std::vector<const Node*> pending = {&root}; !pending.empty();) {
    const Node& node = *pending.back();
    const size_t before = pending.size();
    Stage stage = Stage::kCompilation;
    for (const Value input : node.inputs) {
      const auto found = stages.find(input.node->serial);
      found == stages.end() ? pending.push_back(input.node) : void(stage = std::max(stage, found->second));
    }
    if (pending.size() > before) continue;
    if (!stages.contains(node.serial))
      stages[node.serial] = stage == Stage::kRun ? stage : std::max(stage, OwnStage(node));
    pending.pop_back();
  }
  return stages.at(root.serial);
}

bool IsPrepared(Value value) { return StageOf(*value.node) == Stage::kPreparation; }

Value FixedParameter(const TensorType& type, const std::string& name) {
  const OriginScope origins({{std::string(kInitializer), name}});
  return Parameter(type);
}

// A graph of nothing but a fixed parameter for each of `values`.
Graph PreparedParameters(const Values& values) {
  const GraphBuilder builder;
  for (const Value value : values) FixedParameter(TypeOf(value), "prepared");
  return builder.Finish({});
}

// The prepared tensors that the run needs.
Values Frontier(const Graph& graph) {
  Values frontier;
  absl::flat_hash_set<Value> seen;
  const auto need = [&](Value value) {
    if (IsPrepared(value) && seen.insert(value).second) frontier.push_back(value);
  };
  for (const auto& node : graph.nodes) {
    if (StageOf(*node) == Stage::kRun) std::ranges::for_each(node->inputs, need);
  }
  std::ranges::for_each(graph.results, need);
  return frontier;
}

// The nodes of `graph` up to `stage` that `results` need.
Graph Prefix(const Graph& graph, Stage stage, const Values& results) {
  GraphBuilder builder;
  for (const auto& node : graph.nodes) {
    if (StageOf(*node) <= stage) builder.Append(node);
  }
  Graph prefix = builder.Finish(results);
  prefix.parameters = graph.parameters;
  std::erase_if(prefix.parameters, [&](Value parameter) { return StageOf(*parameter.node) > stage; });
  return prefix;
}

// `graph` with each of `values` taken from the parameter of `fresh` at the same position. They come last.
Graph WithParameters(Graph graph, const Values& values, const Graph& fresh) {
  graph.nodes.insert(graph.nodes.begin(), fresh.nodes.begin(), fresh.nodes.end());
  graph.parameters.insert(graph.parameters.end(), fresh.parameters.begin(), fresh.parameters.end());
  absl::flat_hash_map<Value, Value> replacements;
  for (size_t k = 0; k < values.size(); ++k) replacements[values[k]] = fresh.parameters[k];
  return Rewrite(graph, [&](const Node& node, const Node& original) {
    Values results = node.values();
    for (int k = 0; k < std::ssize(results); ++k) {
      if (const auto found = replacements.find(original.value(k)); found != replacements.end())
        results[k] = found->second;
    }
    return results;
  });
}

// What a node passes for the parameters of one of its regions.
Values ArgumentsOf(const Node& node, const Graph& region) {
  return {node.inputs.end() - std::ssize(region.parameters), node.inputs.end()};
}

// A carried tensor changes, even if it starts from a weight.
size_t FirstCapture(const Node& node) { return node.As<LoopOp>() ? node.types.size() : 0; }

Graph WithFixedCaptures(const Node& node, const Graph& region) {
  const GraphBuilder builder;
  const Values arguments = ArgumentsOf(node, region);
  Values parameters;
  for (const Value parameter : region.parameters) {
    const size_t k = parameters.size();
    const OriginScope origins(parameter.node->origins);
    parameters.push_back(k >= FirstCapture(node) && IsPrepared(arguments[k])
                             ? FixedParameter(TypeOf(parameter), "prepared")
                             : Parameter(TypeOf(parameter)));
  }
  return MarkFixedCaptures(builder.Finish(Inline(region, parameters)));
}

// Appends the prepared part of `region` to the current graph. Returns the rest, open as builder.h has it.
Graph Hoisted(const Node& node, const Graph& region) {
  Values arguments = ArgumentsOf(node, region);
  Values fixed;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (IsPrepared(region.parameters[k])) fixed.push_back(arguments[k]);
  }
  const Values frontier = Frontier(region);
  for (const Value value : Inline(Prefix(region, Stage::kPreparation, frontier), fixed))
    arguments.push_back(value);
  const Graph rest = WithParameters(region, frontier, PreparedParameters(frontier));
  const GraphBuilder builder;
  for (size_t k = 0; k < FirstCapture(node); ++k) arguments[k] = Parameter(TypeOf(arguments[k]));
  return builder.Finish(Inline(rest, arguments));
}

// Moves what is prepared out of branches and loops.
Graph HoistPreparation(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    const std::vector<const Graph*> regions = RegionsOf(node);
    if (regions.empty() || std::ranges::none_of(regions[0]->parameters, IsPrepared)) return std::nullopt;
    Graph first = Hoisted(node, *regions[0]);
    const auto* loop = node.As<LoopOp>();
    if (!loop) return If(node.inputs[0], first, Hoisted(node, *regions[1]));
    return Loop({loop->counter, loop->trips, loop->conditional, std::move(first)},
                {node.inputs.begin(), node.inputs.begin() + std::ssize(node.types)});
  });
}

}  // namespace

bool IsFixed(Value value) { return ConstantOf(value) != nullptr || IsPrepared(value); }

bool IsFixedFormula(const Expr& e) {
  return !e.Contains(Op::kSymbol) && !e.Contains(Op::kAccumulator) && !e.Contains(Op::kState) &&
         std::ranges::all_of(Collect(e, Op::kLoad), [](const Expr& load) { return IsFixed(load.tensor()); });
}

bool IsWorthPreparing(const Node& node) {
  if (!IsPrepared(node.value())) return false;
  int64_t read = 0;
  for (const Value input : node.inputs) read += CapacityBytes(input);
  const auto* op = node.As<ComputeOp>();
  return CapacityBytes(node.value()) <= read && !(op && op->result.Contains(Op::kDequantize));
}

Graph WithReplaceableParameters(const Model& model) {
  if (model.replaceable.empty()) return model.graph;
  const GraphBuilder builder;
  Values constants;
  for (const auto& [name, initial] : model.replaceable) {
    FixedParameter({initial.dtype(), ToShape(initial.dims())}, name);
    const char* const storage = initial.bytes().data();
    const auto holder = std::ranges::find_if(model.graph.nodes, [&](const auto& node) {
      const Tensor* constant = node->template As<ReshapeOp>() ? ConstantOf(node->inputs[0]) : nullptr;
      return constant && constant->bytes().data() == storage;
    });
    constants.push_back(holder == model.graph.nodes.end() ? Value() : (*holder)->value());
  }
  return WithParameters(model.graph, constants, builder.Finish({}));
}

Graph MarkFixedCaptures(const Graph& graph) {
  if (std::ranges::none_of(graph.parameters, IsPrepared)) return graph;
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    if (RegionsOf(node).empty() || std::ranges::none_of(node.inputs, IsPrepared)) return std::nullopt;
    Node::Kind kind = node.kind;
    if (auto* branches = std::get_if<IfOp>(&kind)) {
      for (Graph* branch : {&branches->then_branch, &branches->else_branch})
        *branch = WithFixedCaptures(node, *branch);
    } else {
      Graph& body = std::get<LoopOp>(kind).body;
      body = WithFixedCaptures(node, body);
    }
    return AddNode(std::move(kind), node.inputs, node.types).values();
  });
}

Stages SplitPreparation(const Graph& whole) {
  if (std::ranges::none_of(whole.parameters, IsFixed)) return {.run = whole};
  const Graph graph = HoistPreparation(whole);
  const Values frontier = Frontier(graph);
  Stages stages{Prefix(graph, Stage::kPreparation, frontier),
                WithParameters(graph, frontier, PreparedParameters(frontier))};
  for (const Value parameter : stages.preparation.parameters) {
    std::erase(stages.run.parameters, parameter);
    std::erase_if(stages.run.nodes, [&](const auto& node) { return node.get() == parameter.node; });
  }
  stages.run = MarkFixedCaptures(stages.run);
  return stages;
}

}  // namespace onnxcc
