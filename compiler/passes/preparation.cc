#include "passes/preparation.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "ir/builder.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// A graph of nothing but a fixed parameter for each of `values`.
Graph PreparedParameters(const Values& values) {
  const GraphBuilder builder;
  for (const Value value : values) FixedParameter(TypeOf(value), "prepared");
  return builder.Finish({});
}

// The cut between the two phases: the prepared tensors that the run reads or returns.
Values Frontier(const Graph& graph) {
  Values frontier;
  absl::flat_hash_set<Value> seen;
  const auto need = [&](Value value) {
    if (IsPrepared(value) && seen.insert(value).second) frontier.push_back(value);
  };
  for (const auto& node : graph.nodes) {
    if (PhaseOf(*node) == Phase::kRun) std::ranges::for_each(node->inputs, need);
  }
  std::ranges::for_each(graph.results, need);
  return frontier;
}

// The nodes of `graph` up to `phase` that `results` need.
Graph Prefix(const Graph& graph, Phase phase, const Values& results) {
  GraphBuilder builder;
  for (const auto& node : graph.nodes) {
    if (PhaseOf(*node) <= phase) builder.Append(node);
  }
  Graph prefix = builder.Finish(results);
  prefix.parameters = graph.parameters;
  std::erase_if(prefix.parameters, [&](Value parameter) { return PhaseOf(*parameter.node) > phase; });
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

// The first parameter of a region that can be fixed. A carried tensor changes, even if it starts from a
// weight.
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

// Appends the prepared part of `region` to the current graph. Returns the rest as an open graph, for If() or
// Loop() to close.
Graph Hoisted(const Node& node, const Graph& region) {
  Values arguments = ArgumentsOf(node, region);
  Values fixed;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (IsPrepared(region.parameters[k])) fixed.push_back(arguments[k]);
  }
  const Values frontier = Frontier(region);
  for (const Value value : Inline(Prefix(region, Phase::kPreparation, frontier), fixed))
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

Graph WithReplaceableParameters(const Model& model) {
  if (model.replaceable.empty()) return model.graph;
  const GraphBuilder builder;
  Values constants;
  for (const auto& [name, initial] : model.replaceable) {
    FixedParameter({initial.dtype(), ToShape(initial.dims())}, name);
    // Import hides each such weight behind a Reshape, so that no formula has looked at its elements.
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
    return WithRegions(node, node.inputs,
                       [&](const Graph& region) { return WithFixedCaptures(node, region); })
        .values();
  });
}

Phases SplitPreparation(const Graph& whole) {
  if (std::ranges::none_of(whole.parameters, IsFixed)) return {.run = whole};
  const Graph graph = HoistPreparation(whole);
  const Values frontier = Frontier(graph);
  Phases phases{Prefix(graph, Phase::kPreparation, frontier),
                WithParameters(graph, frontier, PreparedParameters(frontier))};
  for (const Value parameter : phases.preparation.parameters) {
    std::erase(phases.run.parameters, parameter);
    std::erase_if(phases.run.nodes, [&](const auto& node) { return node.get() == parameter.node; });
  }
  phases.run = MarkFixedCaptures(phases.run);
  return phases;
}

}  // namespace onnxcc
