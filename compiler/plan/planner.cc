// For RAM the plans are tried from the fastest down: the one that there would be without a budget, groups,
// groups that pass through reshapes and concatenations, the same with loops that compute their own inputs,
// then with smaller im2col buffers, and last with hardly any, or no transposed operands. For flash, ever
// busier kernels are made compact. Each candidate is placed and given its offsets in full, so what is said to
// fit does.
#include "plan/planner.h"

#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/input_axes.h"
#include "analysis/streamed_weights.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/preparation.h"
#include "plan/arena.h"
#include "plan/cycles.h"
#include "plan/graph_passes.h"
#include "plan/group_search.h"
#include "plan/placement.h"
#include "plan/print.h"
#include "plan/row_reads.h"
#include "plan/staging.h"
#include "plan/streaming.h"
#include "plan/verify.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Where RAM is short, an im2col buffer should take no more than this part of it.
constexpr int64_t kPanelShare = 10;
// The search for groups does not see the gaps between buffers. Where they matter, it is asked for other
// plans.
constexpr int kMostAttempts = 4;
// An app feels an arena of this size. If half of it can go for so little time, it goes without a budget.
constexpr int64_t kBurdensomeArenaBytes = 128 << 20;
constexpr double kPriceOfHalfTheArena = 0.1;
constexpr size_t kMostTensorsShown = 6;
// Where the goal is speed, the arena may grow for staged weights by this share, or else by these bytes.
constexpr double kStagingGrowth = 0.3;
constexpr int64_t kLeastStagingBytes = 4096;

// The choices from which a plan follows.
struct Candidate {
  Phases graphs;
  Tilings tilings;
  KernelPolicy policy;
  Groups groups;
};

// Orders plans from the best: by how far they are over the budget, and then by their size.
struct Footprint {
  int64_t excess = INT64_MAX;
  int64_t bytes = INT64_MAX;
  auto operator<=>(const Footprint&) const = default;
};

enum class Transforms : uint8_t { kAll, kThoseThatTakeNoMemory };

bool HasFloatReduction(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    const ComputeOp* op = node->template As<ComputeOp>();
    return op && op->term.defined() && IsFloat(op->term.dtype());
  });
}

// Beside larger weights, an arena is not what an app feels.
bool MayBeBurdensome(const Graph& graph) {
  int64_t weights = 0;
  int64_t largest = 0;
  for (const auto& node : graph.nodes) {
    if (node->As<ConstantOp>()) weights += CapacityBytes(node->value());
    if (node->As<ComputeOp>()) largest = std::max(largest, CapacityBytes(node->value()));
  }
  return largest > std::max(weights, kBurdensomeArenaBytes / 8);
}

bool AnyTiling(const Candidate& candidate, const std::function<bool(const Tiling&)>& holds) {
  bool found = false;
  ForEachGraph(candidate.graphs.run, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      if (const Tiling* tiling = candidate.tilings.Of(*node)) found |= holds(*tiling);
    }
  });
  return found;
}

// Makes the arenas of the run large enough for the preparation too.
void ShareArenas(ModelPlan& plan) {
  plan.run.arena_bytes = 0;
  for (size_t k = 0; k < plan.run.arenas.size(); ++k) {
    Arena& arena = plan.run.arenas[k];
    arena.bytes = std::max(arena.bytes, plan.preparation.arenas[k].bytes);
    plan.run.arena_bytes += arena.bytes;
  }
}

std::string DescribePeak(const Plan& plan) {
  std::vector<const Buffer*> buffers;
  for (const int k : plan.peak_buffers) buffers.push_back(&plan.buffers[k]);
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  const size_t others = buffers.size() - std::min(buffers.size(), kMostTensorsShown);
  buffers.resize(buffers.size() - others);
  return Join(buffers, "", [](const Buffer* b) { return Cat("\n    ", b->bytes, " bytes: ", b->name); }) +
         (others > 0 ? Cat("\n    and ", others, " smaller ones") : "");
}

class PlanSearch {
 public:
  PlanSearch(Graph graph, const Target& target, const PlanOptions& options, const PassRunner& runner)
      : source_(std::move(graph)),
        target_(target),
        options_(options),
        runner_(runner),
        placement_{options.io_in_arena, runner.level > 0, options.states},
        max_ram_(options.max_ram.value_or(INT64_MAX)),
        least_wanted_(options.goal == Goal::kRam) {
    int64_t pooled = 0;
    for (const Pool& pool : options.pools) pooled += pool.bytes;
    budget_ = options.pools.empty() ? max_ram_ : std::min(max_ram_, pooled);
  }

  ModelPlan Run() {
    const TilingLimits limits{.compact = options_.goal == Goal::kSize};
    if (ArrivesByRows(source_) && !MayGroup())
      Fail(Fault::kUsage, "an input with rows=N needs the pass 'chains'");
    // An integer model on a microcontroller is there for its size, and short products lose little alone.
    if (target_.l2_bytes == 0 && MayGroup() && !HasFloatReduction(source_))
      source_ = SinkIntoLoops(source_).value_or(source_);
    if (!Constrained() && MayGroup() && MayBeBurdensome(source_))
      return Finished(WithoutNeedlessMemory(limits));
    if (!Constrained()) return Finished(Prepared(limits, Transforms::kAll));
    if (options_.goal == Goal::kSpeed && target_.l2_bytes > 0) {
      Try(Prepared(limits, Transforms::kAll));
      if (Found() && FitsFlash(best_)) return Finished(best_);
    }
    least_ = {};
    SearchWithinRam(limits);
    // A budget comes before the goal, and the tiles of compact code may allow fewer groups.
    if (least_.excess > 0 && limits.compact) SearchWithinRam({});
    if (least_.excess == 0 && !FitsFlash(best_)) return WithinFlash(limits);
    ModelPlan plan = Finished(best_);
    if (least_.excess > 0) plan.over_budget = DescribeRamShortfall(plan);
    return plan;
  }

 private:
  bool LeastWanted() const { return least_wanted_; }
  bool Constrained() const { return LeastWanted() || budget_ < INT64_MAX || options_.max_flash; }
  bool MayGroup() const { return runner_.Enabled("chains", 2); }
  // Whether the search for RAM can stop.
  bool Found() const { return least_.excess == 0 && !LeastWanted(); }

  int64_t Excess(const ModelPlan& plan) const {
    return std::max(
        {int64_t{0}, plan.run.arena_bytes - budget_, plan.run.overflow, plan.preparation.overflow});
  }

  GroupCosts CostsOf(const Candidate& candidate) const {
    return {
        candidate.graphs.run, candidate.tilings, target_, {options_.goal != Goal::kSize, options_.threads}};
  }

  // Tiled, packed and ordered, with the groups that pay even without a budget.
  Candidate Prepared(TilingLimits limits, Transforms transforms) {
    // Unless it may be needed again, the source is given up, so that weights are freed as they are packed.
    Graph graph = Constrained() ? source_ : std::move(source_);
    // No copy in another order can be made of an image that arrives by rows.
    const bool by_rows = ArrivesByRows(graph);
    if (by_rows) transforms = Transforms::kThoseThatTakeNoMemory;
    limits.spare_memory = transforms == Transforms::kAll;
    limits.streams_weights = !limits.compact && StreamsWeights(graph, target_);
    Candidate candidate{.policy = {.limits = limits, .threads = options_.threads}};
    const bool winograd =
        transforms == Transforms::kAll && options_.goal == Goal::kSpeed && !options_.keeps_narrow;
    runner_.Run("winograd", 2, graph,
                [&](const Graph& g) { return winograd ? ApplyWinograd(g, target_, candidate.tilings) : g; });
    runner_.Run("schedule", 2, graph, [&](const Graph& g) {
      const bool blocks = limits.spare_memory && options_.goal == Goal::kSpeed;
      return TileAndPack(blocks ? BlockForCaches(g, target_, candidate.tilings, !options_.keeps_narrow) : g,
                         target_, candidate.tilings, limits, options_.choose_tiling);
    });
    runner_.Run("common", 1, graph, EliminateCommonNodes);
    runner_.Run("views", 1, graph, FindViews);
    if (by_rows) graph = SpellOutViews(WithRowReads(graph));
    runner_.Run("order", 2, graph, [&](const Graph& g) { return OrderForMemory(g, options_.io_in_arena); });
    candidate.graphs = SplitPreparation(graph);
    if (MayGroup()) {
      runner_.Timed("chains", [&] {
        const GroupCosts costs = CostsOf(candidate);
        const Graph& run = candidate.graphs.run;
        candidate.groups =
            GroupSearch(run, BoundaryOf(run, placement_), costs).Fastest(INT64_MAX).value_or(Groups());
      });
    }
    if (by_rows) ExpectRowsInChains(candidate.graphs.run, candidate.groups);
    return candidate;
  }

  ModelPlan Placed(const Candidate& candidate, bool check_chains) const {
    const auto place = [&](const Graph& graph, const Groups& groups, const KernelPolicy& policy,
                           PlacementOptions placement) {
      placement.check_chains = check_chains;
      PlanBuilder builder(target_, candidate.tilings, policy);
      Plan plan = PlaceTensors(graph, groups, builder, placement);
      AssignOffsets(plan, target_, options_.pools, max_ram_);
      return plan;
    };
    ModelPlan plan;
    runner_.Timed("plan", [&] {
      plan.preparation = place(candidate.graphs.preparation, {}, {candidate.policy.limits}, {});
      plan.run = place(candidate.graphs.run, candidate.groups, candidate.policy, placement_);
    });
    ShareArenas(plan);
    return plan;
  }

  // Staged weights take the RAM that the goal and the budget leave, or else only gaps in the arena. With
  // pools they stay in flash, which may be faster than the pool that they would get.
  void StageWithinBudgets(ModelPlan& plan) const {
    if (target_.costs.flash.miss == 0 || !options_.pools.empty() || !runner_.Enabled("staging", 2)) return;
    const int64_t present = plan.run.arena_bytes;
    const int64_t growth =
        std::max<int64_t>(std::llround(Real(present) * kStagingGrowth), kLeastStagingBytes);
    const int64_t allowed = LeastWanted() ? present : std::max(present, std::min(present + growth, budget_));
    // The live bytes do not show the gaps between buffers, so a plan that turns out too large tries for less.
    for (int64_t asked = allowed, attempt = 0; attempt < kMostAttempts; ++attempt) {
      ModelPlan staged = plan;
      if (!StageWeights(staged.run, target_, asked)) return;
      AssignOffsets(staged.run, target_, {}, max_ram_);
      ShareArenas(staged);
      const bool fits_flash =
          !options_.max_flash || options_.measure_flash(staged).total() <= *options_.max_flash;
      if (!fits_flash) return;
      if (staged.run.arena_bytes <= allowed) {
        plan = std::move(staged);
        return;
      }
      asked -= std::max(staged.run.arena_bytes - allowed, asked / 32) << attempt;
    }
  }

  ModelPlan Finished(const Candidate& candidate) const {
    ModelPlan plan = Placed(candidate, true);
    runner_.Timed("staging", [&] { StageWithinBudgets(plan); });
    VerifyPlan(plan.preparation);
    VerifyPlan(plan.run);
    runner_.Print("chains", [&] { return PrintGroups(plan.run); });
    runner_.Print("staging", [&] { return PrintPlan(plan.run); });
    runner_.Print("plan", [&] { return PrintPlan(plan.run); });
    return plan;
  }

  Candidate WithoutNeedlessMemory(const TilingLimits& limits) {
    Graph source = source_;
    Candidate fastest = Prepared(limits, Transforms::kAll);
    source_ = std::move(source);
    const Plan large = Placed(fastest, false).run;
    if (large.arena_bytes < kBurdensomeArenaBytes) return fastest;
    least_wanted_ = true;
    TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
    const Plan small = Placed(best_, false).run;
    least_wanted_ = 2 * small.arena_bytes <= large.arena_bytes &&
                    EstimateCycles(small.steps) <= (1 + kPriceOfHalfTheArena) * EstimateCycles(large.steps);
    return least_wanted_ ? best_ : fastest;
  }

  // Leaves in `best_` the fastest candidate that fits, or else the smallest of these and `best_` itself.
  void SearchWithinRam(TilingLimits limits) {
    TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
    if (std::optional<Graph> sunk = Found() || !MayGroup() ? std::nullopt : SinkIntoLoops(source_)) {
      const Footprint before = least_;
      std::swap(source_, *sunk);
      TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
      if (least_ == before) std::swap(source_, *sunk);
    }
    limits.max_panel_bytes = least_.bytes / kPanelShare;
    const auto has_large_panel = [&](const Tiling& tiling) {
      return tiling.panel_bytes > limits.max_panel_bytes;
    };
    if (!Found() && AnyTiling(best_, has_large_panel))
      TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
    // Products are several times slower without their panels or their transposed operands, so only a budget
    // gives those up.
    limits.panel_at_any_cost = true;
    if (least_.excess > 0 && AnyTiling(best_, has_large_panel))
      TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
    limits.transposes = false;
    if (least_.excess > 0 && AnyTiling(best_, &Tiling::transposes))
      TryGraphs(Prepared(limits, Transforms::kThoseThatTakeNoMemory));
  }

  void TryGraphs(Candidate candidate) {
    Try(candidate);
    if (Found() || !MayGroup()) return;
    TryGroups(candidate);
    if (Found()) return;
    Graph spelled = SpellOutViews(candidate.graphs.run);
    if (spelled.nodes == candidate.graphs.run.nodes) return;
    candidate.graphs.run = std::move(spelled);
    TryGroups(candidate);
  }

  void TryGroups(Candidate candidate) {
    const GroupCosts costs = CostsOf(candidate);
    GroupSearch search(candidate.graphs.run, BoundaryOf(candidate.graphs.run, placement_), costs);
    const auto choose = [&](int64_t bytes) {
      std::optional<Groups> groups;
      runner_.Timed("chains", [&] { groups = search.Fastest(bytes); });
      if (groups) candidate.groups = *groups;
      return groups.has_value();
    };
    // A buffer never spans two pools, so a plan for their sum may not fit. Then one for each pool alone is
    // sought.
    Ints budgets = {budget_};
    for (const Pool& pool : options_.pools) {
      if (pool.bytes < budget_) budgets.push_back(pool.bytes);
    }
    std::ranges::sort(budgets, std::greater());
    for (int64_t asked : budgets) {
      for (int attempt = 0; attempt < kMostAttempts && !LeastWanted() && !Found() && choose(asked); ++attempt)
        asked -= std::max(Try(candidate).excess, asked / 32) << attempt;
    }
    if (Found()) return;
    int64_t asked = 0;
    runner_.Timed("chains", [&] { asked = search.LeastBytes(); });
    for (int attempt = 0; attempt < kMostAttempts && !Found() && choose(asked); ++attempt) {
      if (attempt > 0 && asked + asked / 50 >= least_.bytes && least_.excess == 0) break;
      const int64_t bytes = Try(candidate).bytes;
      if (bytes <= asked + asked / 50) break;
      asked += (bytes - asked) / 3;
    }
  }

  Footprint Try(const Candidate& candidate) {
    const ModelPlan plan = Placed(candidate, false);
    const Footprint footprint{Excess(plan), plan.run.arena_bytes};
    if (footprint < least_) {
      least_ = footprint;
      best_ = candidate;
    }
    return footprint;
  }

  bool FitsFlash(const Candidate& candidate) {
    if (!options_.max_flash) return true;
    const FlashUse flash = options_.measure_flash(Placed(candidate, false));
    if (!least_flash_ || flash.total() < least_flash_->total()) least_flash_ = flash;
    return flash.total() <= *options_.max_flash;
  }

  ModelPlan WithinFlash(TilingLimits limits) {
    const int64_t macs = MacsOf(best_.graphs.run);
    for (const int64_t threshold : {macs / 64 + 1, macs / 16 + 1, macs / 4 + 1, macs + 1}) {
      if (limits.compact || least_flash_->weights > *options_.max_flash) break;
      best_.policy.compact_below_macs = threshold;
      if (FitsFlash(best_)) return Finished(best_);
    }
    const Candidate within_ram = best_;
    if (!std::exchange(limits.compact, true)) {
      least_ = {};
      SearchWithinRam(limits);
      if (least_.excess == 0 && FitsFlash(best_)) return Finished(best_);
    }
    ModelPlan plan = Finished(least_.excess == 0 ? best_ : within_ram);
    plan.over_budget =
        Cat("the model does not fit --max-flash ", *options_.max_flash, "; the least that can be reached",
            budget_ < INT64_MAX ? " within the RAM" : "", " is about ", least_flash_->total(), " bytes\n    ",
            least_flash_->weights, " bytes: weights and tables, exactly\n    ", least_flash_->code,
            " bytes: code, an estimate that leaves out the C library");
    return plan;
  }

  std::string DescribeRamShortfall(const ModelPlan& plan) const {
    const std::string limit = plan.run.arena_bytes > max_ram_
                                  ? Cat("--max-ram ", max_ram_)
                                  : Cat("the pools, of which the slowest lacks ", Excess(plan), " bytes");
    return Cat("the model does not fit ", limit, "; the least that can be reached is ", plan.run.arena_bytes,
               " bytes\n  these are live at the peak:", DescribePeak(plan.run),
               "\n  the budget counts the arena, exactly, ", options_.io_in_arena ? "with" : "without",
               " the inputs and outputs; it does not count the stack",
               options_.states.empty() ? "" : " or the state",
               plan.preparation.inputs.empty() ? "" : " or the prepared weights");
  }

  Graph source_;
  const Target& target_;
  const PlanOptions& options_;
  const PassRunner& runner_;
  PlacementOptions placement_;
  int64_t max_ram_;
  bool least_wanted_;
  int64_t budget_;  // For all arenas together.
  Candidate best_;
  Footprint least_;  // Of that candidate.
  std::optional<FlashUse> least_flash_;
};

}  // namespace

ModelPlan PlanModel(Graph graph, const Target& target, const PlanOptions& options, const PassRunner& runner) {
  return PlanSearch(std::move(graph), target, options, runner).Run();
}

}  // namespace onnxcc
