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
  return node.As<CallOp>() || node.As<SizeOp>() || !FreeSymbols(node).empty() ? Stage::kRun
                                                                              : Stage::kCompilation;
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

}  // namespace

bool IsFixed(Value value) { return ConstantOf(value) != nullptr || IsPrepared(value); }

bool IsFixedFormula(const Expr& e) {
  return !e.Contains(Op::kSymbol) && !e.Contains(Op::kAccumulator) && !e.Contains(Op::kState) &&
         std::ranges::all_of(Collect(e, Op::kLoad), [](const Expr& load) { return IsFixed(load.tensor()); });
}

Graph WithReplaceableParameters(const Model& model) {
  if (model.replaceable.empty()) return model.graph;
  const GraphBuilder builder;
  Values constants;
  for (const auto& [name, initial] : model.replaceable) {
    FixedParameter({initial.dtype(), ToShape(initial.dims())}, name);
    const char* const storage = initial.bytes().data();
    const auto holder = std::ranges::find_if(model.graph.nodes, [&](const auto& node) {
      const auto* constant = node->template As<ConstantOp>();
      return constant && constant->tensor.bytes().data() == storage;
    });
    constants.push_back(holder == model.graph.nodes.end() ? Value() : (*holder)->value());
  }
  return WithParameters(model.graph, constants, builder.Finish({}));
}

Stages SplitPreparation(const Graph& graph) {
  if (std::ranges::none_of(graph.parameters, IsFixed)) return {.run = graph};
  const Values frontier = Frontier(graph);
  const GraphBuilder builder;
  for (const Value value : frontier) FixedParameter(TypeOf(value), "prepared");
  Stages stages{Prefix(graph, Stage::kPreparation, frontier),
                WithParameters(graph, frontier, builder.Finish({}))};
  for (const Value parameter : stages.preparation.parameters) {
    std::erase(stages.run.parameters, parameter);
    std::erase_if(stages.run.nodes, [&](const auto& node) { return node.get() == parameter.node; });
  }
  return stages;
}

}  // namespace onnxcc
