// For RAM the plans are tried from the fastest down: whole layers, depth-first chains, chains that pass
// through reshapes and concatenations, and then the same with smaller panels. For flash, ever busier kernels
// are made compact. Plans are compared as sketches, but the one that is taken is lowered and planned in full,
// so what is said to fit does.
#include "driver/budget.h"

#include <algorithm>
#include <ostream>

#include "analysis/formula.h"
#include "analysis/tiling.h"
#include "driver/pipeline.h"
#include "ir/rewrite.h"
#include "lower/arena.h"
#include "lower/chain_search.h"
#include "lower/flash.h"
#include "lower/state.h"
#include "lower/threads.h"
#include "passes/passes.h"
#include "passes/preparation.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// Where RAM is short, a panel should take no more than this part of it.
constexpr int64_t kPanelShare = 10;
// The search does not see the gaps between buffers. Where they matter, it is asked for other plans.
constexpr int kMostAttempts = 4;
constexpr size_t kMostTensorsShown = 6;

struct Plan {
  Economy economy;
  Phases graphs;
  ChainChoices chains;
  int64_t compact_below = 0;
};

struct Size {
  int64_t excess;  // Over the budget.
  int64_t bytes;
  auto operator<=>(const Size&) const = default;
};
constexpr Size kNoSize{INT64_MAX, INT64_MAX};

void PrintChains(std::ostream& out, const Plan& plan) {
  out << "# after " << kChainsPass << "\n";
  ForEachGraph(plan.graphs.run, [&](const Graph& graph) {
    for (const auto& node : graph.nodes) {
      if (!plan.chains.contains(node.get())) continue;
      out << "chain\n";
      for (const Stage& stage : plan.chains.at(node.get()).stages) {
        out << "  " << Join(stage.node->origins, "+", [](const Origin& origin) { return origin.type; }) << " "
            << ShapeText(stage.node->value().shape()) << ": " << stage.bands << " bands of " << stage.height
            << "\n";
      }
    }
  });
}

int64_t LargestPanel(const Graph& graph) {
  int64_t largest = 0;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) largest = std::max(largest, PanelBytes(*node));
  });
  return largest;
}

std::string DescribePeak(const Program& program) {
  std::vector<const Buffer*> buffers;
  for (const int k : program.peak_buffers) buffers.push_back(&program.buffers[k]);
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  const size_t others = buffers.size() - std::min(buffers.size(), kMostTensorsShown);
  buffers.resize(buffers.size() - others);
  return Join(buffers, "", [](const Buffer* b) { return Cat("\n    ", b->bytes, " bytes: ", b->name); }) +
         (others > 0 ? Cat("\n    and ", others, " smaller ones") : "");
}

class PlanSearch {
 public:
  PlanSearch(Graph graph, const std::vector<Feedback>& states, const CompileOptions& options,
             const Target& target)
      : source_(std::move(graph)), states_(states), options_(options), target_(target) {
    int64_t pooled = 0;
    for (const Pool& pool : options.pools) pooled += pool.bytes;
    budget_ = std::min(options.max_ram.value_or(INT64_MAX), options.pools.empty() ? INT64_MAX : pooled);
  }

  Build Run() {
    const Economy economy{.compact = options_.goal == Goal::kSize};
    std::optional<Build> build = Unconstrained(economy);
    if (!build) build = WithinRam(economy);
    if (Excess(*build) > 0) RefuseRam(*build);
    if (!FitsFlash(*build)) build = WithinFlash(economy);
    if (target_.microcontroller && build->run.arena_bytes > INT32_MAX)
      Unsupported("an arena of ", build->run.arena_bytes, " bytes is more than a 32-bit machine can address");
    build->notes = notes_;
    return *std::move(build);
  }

 private:
  bool LeastWanted() const { return options_.goal == Goal::kRam; }
  bool Constrained() const { return LeastWanted() || budget_ < INT64_MAX || options_.max_flash; }
  bool MayChain() const {
    return options_.level >= 2 && !std::ranges::count(options_.disabled_passes, kChainsPass);
  }
  int64_t Excess(const Build& build) const {
    return std::max({build.run.arena_bytes - budget_, build.run.overflow, build.preparation.overflow});
  }

  Plan Optimized(Economy economy, const CompileOptions& options) {
    notes_.clear();
    // Unless it may be needed again, the source is given up, so that weights are freed as they are packed.
    Graph graph = Optimize(Constrained() ? source_ : std::move(source_), options, target_, economy, notes_);
    Plan plan{economy, SplitPreparation(graph)};
    // Threads gain more than the cache does, and cannot split a chain.
    if (options.goal == Goal::kSpeed && target_.l2_bytes > 0 && options.threads == 1 && MayChain()) {
      Timed(kChainsPass, options, [&] {
        plan.chains = ChainSearch(plan.graphs.run, target_, options.io_in_arena).Fastest(INT64_MAX).value();
      });
    }
    return plan;
  }

  // The build that there would be without budgets, if it meets them.
  std::optional<Build> Unconstrained(Economy economy) {
    if (!Constrained()) return Realize(Optimized(economy, options_), false);
    // Only for speed on a PC do the passes spend memory that a budget would forbid them.
    if (options_.goal != Goal::kSpeed || target_.microcontroller) return std::nullopt;
    CompileOptions free = options_;
    free.max_ram = free.max_flash = std::nullopt;
    free.pools.clear();
    Try(Optimized(economy, free));
    std::optional<Build> build = std::exchange(found_, std::nullopt);
    return build && FitsFlash(*build) ? std::move(build) : std::nullopt;
  }

  Build Realize(const Plan& plan, bool sketch) const {
    if (!sketch && options_.log && std::ranges::count(options_.print_after, kChainsPass))
      PrintChains(*options_.log, plan);
    Build build;
    Timed(sketch ? "sketch" : "lower", options_, [&] {
      build.preparation =
          Lower(plan.graphs.preparation, target_, {.economy = plan.economy, .sketch = sketch});
      build.run = Lower(
          plan.graphs.run, target_,
          {options_.io_in_arena, options_.level > 0, plan.chains, plan.economy, plan.compact_below, sketch});
      ShareStates(build.run, plan.graphs.run, states_);
      SplitForThreads(build.run, options_.threads);
    });
    Timed("plan", options_, [&] {
      PlanMemory(build.preparation, target_, options_.pools);
      PlanMemory(build.run, target_, options_.pools);
    });
    build.run.arena_bytes = 0;
    for (size_t k = 0; Arena & arena : build.run.arenas)
      build.run.arena_bytes += arena.bytes = std::max(arena.bytes, build.preparation.arenas[k++].bytes);
    return build;
  }

  // The fastest build that fits, or else the smallest.
  Build WithinRam(Economy economy) {
    least_ = kNoSize;
    TryGraphs(Optimized(economy, options_));
    economy.panel_limit = least_.bytes / kPanelShare;
    if (!found_ && LargestPanel(best_.graphs.run) > economy.panel_limit)
      TryGraphs(Optimized(economy, options_));
    return found_ ? *std::exchange(found_, std::nullopt) : Realize(best_, false);
  }

  void TryGraphs(Plan plan) {
    Try(plan);
    if (found_ || !MayChain()) return;
    TryChains(plan);
    if (found_) return;
    Graph spelled = SpellOutViews(plan.graphs.run);
    if (spelled.nodes == plan.graphs.run.nodes) return;
    plan.graphs.run = std::move(spelled);
    TryChains(plan);
  }

  void TryChains(Plan plan) {
    ChainSearch search(plan.graphs.run, target_, options_.io_in_arena);
    const auto choose = [&](int64_t bytes) {
      std::optional<ChainChoices> chains;
      Timed(kChainsPass, options_, [&] { chains = search.Fastest(bytes); });
      if (chains) plan.chains = *chains;
      return chains.has_value();
    };
    int64_t asked = budget_;
    for (int attempt = 0; attempt < kMostAttempts && !LeastWanted() && !found_ && choose(asked); ++attempt)
      asked -= std::max(Try(plan).excess, asked / 32) << attempt;
    if (found_) return;
    Timed(kChainsPass, options_, [&] { asked = search.LeastBytes(); });
    for (int attempt = 0; attempt < kMostAttempts && !found_ && choose(asked); ++attempt) {
      if (attempt > 0 && asked + asked / 50 >= least_.bytes && least_.excess == 0) break;
      const int64_t bytes = Try(plan).bytes;
      if (bytes <= asked + asked / 50) break;
      asked += (bytes - asked) / 3;
    }
  }

  Size Try(const Plan& plan) {
    Build build = Realize(plan, true);
    const bool promising = Excess(build) <= 0 && !LeastWanted();
    if (promising) build = Realize(plan, false);
    const Size size{std::max<int64_t>(Excess(build), 0), build.run.arena_bytes};
    if (size < least_) least_ = size, best_ = plan;
    if (promising && size.excess == 0) found_ = std::move(build);
    return size;
  }

  bool FitsFlash(const Build& build) {
    if (!options_.max_flash) return true;
    const int64_t weights = WeightBytes(build.run) + WeightBytes(build.preparation);
    const int64_t flash = weights + EstimateCodeBytes(build, target_);
    least_flash_ = std::min(least_flash_, {flash, weights});
    return flash <= *options_.max_flash;
  }

  Build WithinFlash(Economy economy) {
    const int64_t macs = MacsOf(best_.graphs.run);
    for (const int64_t threshold : {macs / 64 + 1, macs / 16 + 1, macs / 4 + 1, macs + 1}) {
      if (economy.compact || least_flash_.second > *options_.max_flash) break;
      best_.compact_below = threshold;
      if (Build build = Realize(best_, false); Excess(build) <= 0 && FitsFlash(build)) return build;
    }
    if (!std::exchange(economy.compact, true)) {
      if (Build build = WithinRam(economy); Excess(build) <= 0 && FitsFlash(build)) return build;
    }
    const auto [flash, weights] = least_flash_;
    Fail(Fault::kOverBudget, "the model does not fit --max-flash ", *options_.max_flash,
         "; the least that can be reached", budget_ < INT64_MAX ? " within the RAM" : "", " is about ", flash,
         " bytes\n    ", weights, " bytes: weights and tables, exactly\n    ", flash - weights,
         " bytes: code, an estimate that leaves out the C library");
  }

  [[noreturn]] void RefuseRam(const Build& least) const {
    const Program& program = least.run;
    const bool over_maximum = program.arena_bytes > options_.max_ram.value_or(INT64_MAX);
    Fail(Fault::kOverBudget, "the model does not fit ",
         over_maximum ? Cat("--max-ram ", *options_.max_ram)
                      : Cat("the pools, of which the slowest lacks ", Excess(least), " bytes"),
         "; the least that can be reached is ", program.arena_bytes,
         " bytes\n  these are live at the peak:", DescribePeak(program),
         "\n  the budget counts the arena, exactly, ", options_.io_in_arena ? "with" : "without",
         " the inputs and outputs; it does not count the stack", states_.empty() ? "" : " or the state",
         least.preparation.inputs.empty() ? "" : " or the prepared weights");
  }

  Graph source_;
  const std::vector<Feedback>& states_;
  const CompileOptions& options_;
  const Target& target_;
  int64_t budget_;
  std::vector<std::string> notes_;
  Plan best_;
  Size least_ = kNoSize;  // Of that plan.
  std::optional<Build> found_;
  std::pair<int64_t, int64_t> least_flash_{INT64_MAX, 0};  // In all, and of weights.
};

}  // namespace

int64_t EstimateCodeBytes(const Build& build, const Target& target) {
  return EstimateCodeBytes(build.run, target) + EstimateCodeBytes(build.preparation, target);
}

Build BuildPrograms(Graph graph, const std::vector<Feedback>& states, const CompileOptions& options,
                    const Target& target) {
  return PlanSearch(std::move(graph), states, options, target).Run();
}

}  // namespace onnxcc
