#include "driver/pipeline.h"

#include <algorithm>

#include "ir/shape.h"
#include "passes/exact_weights.h"
#include "passes/passes.h"
#include "plan/planner.h"

namespace onnxcc {
namespace {

std::vector<NamedPass> Pipeline(const Target& target, const Precision& precision,
                                std::vector<std::string>& notes) {
  const NamedPass fold{"fold", 1, FoldConstants};
  const NamedPass fuse{"fuse", 1, Fuse};
  const std::vector<NamedPass> specializing = {
      {"positions", 1, KeepPositionsThatAreRead},
      {"caches", 2, ReadCachesInPlace},
      fold,
      {"quantize", 1, [&](const Graph& graph) { return LowerQuantization(graph, target.activation_type); }},
      {"scales", 2, FoldScales},
      // Kernels read bytes four at a time, and an odd count costs more than the channels that it saves.
      {"channels", 2, [](const Graph& graph) { return RemoveDeadChannels(graph, 4); }},
      {"weights16", 0, [&](const Graph& graph) { return NarrowWeights(graph, precision, notes); }},
      {"exact16", 2, [&](const Graph& graph) { return NarrowExactWeights(graph, target); }},
      {"layout", 2, ChooseLayouts},
      {"views", 1, FindViews},
      fuse,
      {"broadcasts", 2, RecomputeBroadcasts},
      {"masks", 2, SpellOutMasks},
      fold,
      {"activations16", 0, [&](const Graph& graph) { return NarrowActivations(graph, precision, notes); }},
      {"queries", 2,
       [&](const Graph& graph) { return target.HasL2Cache() ? BranchOnSingleQuery(graph) : graph; }},
      {"subnormals", 2,
       [&](const Graph& graph) {
         return target.slow_subnormals ? FlushSubnormalWeights(graph, notes) : graph;
       }},
  };
  return Joined(SimplifyingPasses(), specializing);
}

}  // namespace

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  std::vector<std::string> notes;
  for (const NamedPass& pass : Pipeline(FindTarget("generic"), {}, notes)) {
    if (!std::ranges::count(names, pass.name)) names.push_back(pass.name);
  }
  names.insert(names.end(), kPlannerPasses.begin(), kPlannerPasses.end());
  return names;
}

std::vector<std::string> PrintableSteps() {
  std::vector<std::string> steps = PassNames();
  steps.insert(steps.begin(), "import");
  steps.insert(steps.end(), {"plan", "lower"});
  return steps;
}

Graph Optimize(Graph graph, const Target& target, const Precision& precision, const PassRunner& runner,
               std::vector<std::string>& notes) {
  CheckExemptions(graph, precision.exempt);
  runner.Finish("import", graph);
  for (const NamedPass& pass : Pipeline(target, precision, notes))
    runner.Run(pass.name, pass.level, graph, pass.run);
  return graph;
}

}  // namespace onnxcc
