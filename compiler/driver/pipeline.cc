#include "driver/pipeline.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <chrono>
#include <ostream>

#include "ir/text.h"
#include "ir/verify.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

struct Pass {
  std::string name;
  int level;  // The least optimisation level at which it runs.
  std::function<Graph(const Graph&)> run;
};

std::vector<Pass> Pipeline(const Target& target, const Economy& economy, const CompileOptions& options,
                           std::vector<std::string>& notes) {
  const Pass fold{"fold", 1, FoldConstants};
  const Pass regions{"regions", 1, SimplifyRegions};
  const Pass common{"common", 1, EliminateCommonNodes};
  const Pass fuse{"fuse", 1, Fuse};
  const Pass views{"views", 1, FindViews};
  const bool speed_alone = options.goal == Goal::kSpeed && !options.max_ram && !options.max_flash &&
                           options.pools.empty() && !options.precision.Coarsest();
  return {
      fold,
      regions,
      fold,
      common,
      fuse,
      fold,
      {"quantize", 1, [&](const Graph& graph) { return LowerQuantization(graph, target.activation_type); }},
      {"scales", 2, FoldScales},
      // Kernels read bytes four at a time, and an odd count costs more than the channels that it saves.
      {"channels", 2, [](const Graph& graph) { return RemoveDeadChannels(graph, 4); }},
      {"weights16", 0, [&](const Graph& graph) { return NarrowWeights(graph, options.precision, notes); }},
      {"layout", 2, ChooseLayouts},
      views,
      fuse,
      fold,
      {"activations16", 0,
       [&](const Graph& graph) { return NarrowActivations(graph, options.precision, notes); }},
      {"subnormals", 2,
       [&](const Graph& graph) {
         return target.microcontroller ? graph : FlushSubnormalWeights(graph, notes);
       }},
      {"winograd", 2,
       [&, speed_alone](const Graph& graph) { return speed_alone ? ApplyWinograd(graph, target) : graph; }},
      {"schedule", 2,
       [&](const Graph& graph) { return Schedule(graph, target, economy, options.choose_tiling); }},
      common,
      views,
      {"order", 2, [&](const Graph& graph) { return OrderForMemory(graph, options.io_in_arena); }},
  };
}

}  // namespace

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  std::vector<std::string> notes;
  for (const Pass& pass : Pipeline(FindTarget("generic"), {}, {}, notes)) {
    if (!std::ranges::count(names, pass.name)) names.push_back(pass.name);
  }
  names.emplace_back(kChainsPass);
  return names;
}

void Timed(std::string_view name, const CompileOptions& options, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (options.time_passes && options.log)
    *options.log << absl::StrFormat("%-14s %9.1f ms\n", std::string(name), elapsed.count());
}

Graph Optimize(Graph graph, const CompileOptions& options, const Target& target, Economy economy,
               std::vector<std::string>& notes) {
  CheckExemptions(graph, options.precision);

  const auto finish = [&](const std::string& name) {
    if (options.log && std::ranges::count(options.print_after, name))
      *options.log << "# after " << name << "\n" << Print(graph);
    if (options.verify_passes) Verify(graph);
  };
  finish(std::string(kImportPass));
  for (const Pass& pass : Pipeline(target, economy, options, notes)) {
    if (pass.level > options.level || std::ranges::count(options.disabled_passes, pass.name)) continue;
    Timed(pass.name, options, [&] { graph = pass.run(graph); });
    finish(pass.name);
  }
  return graph;
}

}  // namespace onnxcc
