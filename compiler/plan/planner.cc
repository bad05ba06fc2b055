// The search for a plan within the budgets. Without one, the first candidate is the plan. For RAM, candidates
// are tried from the fastest down, until one fits:
//
//   1. The one that there would be without a budget.
//   2. No copies that only save time.
//   3. Loops that compute their own inputs.
//   4. Smaller im2col buffers, where they cost little time.
//   5. Smaller im2col buffers, whatever they cost.
//   6. No transposed operands.
//
// From the second on, each is tried as it is, then with groups, and then with groups that also pass through
// reshapes and concatenations. For flash, ever busier kernels are made compact. Each candidate is placed and
// given its offsets in full, so what is said to fit does. plan/candidate.h has the steps for one candidate.
#include "plan/planner.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/input_axes.h"
#include "ir/rewrite.h"
#include "plan/candidate.h"
#include "plan/cycles.h"
#include "plan/graph_passes.h"
#include "plan/group_search.h"
#include "plan/shortfall.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// Where RAM is short, the arena should be at least this many times as large as an im2col buffer.
constexpr int64_t kArenaPerScratch = 10;
// An arena of this size burdens even an app. If it can be halved for this share of the time, that is done
// without a budget.
constexpr int64_t kBurdensomeArenaBytes = 128 << 20;
constexpr double kPriceOfHalfTheArena = 0.1;

// Orders plans from the best: by how far they are over the budget, and then by their size.
struct Footprint {
  int64_t excess;
  int64_t bytes;
  auto operator<=>(const Footprint&) const = default;
};

// For all the arenas together.
int64_t RamBudget(const PlanOptions& options) {
  const int64_t max_ram = options.max_ram.value_or(kUnlimitedBytes);
  int64_t pooled = 0;
  for (const Pool& pool : options.pools) pooled += pool.bytes;
  return options.pools.empty() ? max_ram : std::min(max_ram, pooled);
}

bool HasFloatReduction(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    const ComputeOp* op = node->template As<ComputeOp>();
    return op && op->term.defined() && IsFloat(op->term.dtype());
  });
}

// A quick guess from the largest tensor. Beside even larger weights, the arena hardly matters.
bool MayBeBurdensome(const Graph& graph) {
  int64_t weights = 0;
  int64_t largest = 0;
  for (const auto& node : graph.nodes) {
    if (node->As<ConstantOp>()) weights += CapacityBytes(node->value());
    if (node->As<ComputeOp>()) largest = std::max(largest, CapacityBytes(node->value()));
  }
  return largest > std::max(weights, kBurdensomeArenaBytes / 8);
}

bool AnyTiling(const PlanCandidate& candidate, const std::function<bool(const Tiling&)>& holds) {
  bool found = false;
  ForEachGraph(candidate.graphs.run, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      if (const Tiling* tiling = candidate.tilings.Of(*node)) found |= holds(*tiling);
    }
  });
  return found;
}

class PlanSearch {
 public:
  PlanSearch(Graph graph, const Target& target, const PlanOptions& options, const PassRunner& runner)
      : source_(std::move(graph)),
        target_(target),
        options_(options),
        runner_(runner),
        planner_(target, options, runner),
        budget_(RamBudget(options)),
        wants_least_ram_(options.goal == Goal::kRam) {}

  ModelPlan Run() {
    if (ArrivesByRows(source_) && !planner_.MayGroup())
      Fail(Fault::kUsage, "an input with rows=N needs the pass 'chains'");
    // An integer model on a microcontroller is there for its size, and its short products lose little time
    // when they run a row at a time.
    if (!target_.HasL2Cache() && planner_.MayGroup() && !HasFloatReduction(source_))
      source_ = SinkIntoLoops(source_).value_or(source_);

    const TilingLimits limits{.compact = options_.goal == Goal::kSize};
    if (wants_least_ram_ || options_.HasRamBudget() || options_.max_flash) return WithinBudgets(limits);
    if (planner_.MayGroup() && MayBeBurdensome(source_)) return Finish(WithoutNeedlessMemory(limits));
    return Finish(planner_.Prepare(std::move(source_), limits));
  }

 private:
  struct Best {
    PlanCandidate candidate;
    Footprint footprint;
  };

  bool FitsRam() const { return best_->footprint.excess == 0; }
  // Whether the search for RAM can stop.
  bool Done() const { return FitsRam() && !wants_least_ram_; }

  ModelPlan Finish(const PlanCandidate& candidate) const {
    return planner_.Finish(candidate, wants_least_ram_ ? 0 : budget_);
  }

  ModelPlan WithinBudgets(const TilingLimits& limits) {
    if (options_.goal == Goal::kSpeed && target_.HasL2Cache()) {
      Try(planner_.Prepare(source_, limits));
      if (FitsRam() && FitsFlash(best_->candidate)) return Finish(best_->candidate);
      best_.reset();
    }
    SearchWithinRam(limits);
    // A budget comes before the goal, and the tiles of compact code may allow fewer groups.
    if (!FitsRam() && limits.compact) SearchWithinRam({});
    if (FitsRam() && !FitsFlash(best_->candidate)) return WithinFlash(limits);
    ModelPlan plan = Finish(best_->candidate);
    if (!FitsRam()) plan.over_budget = DescribeRamShortfall(plan, Excess(plan), options_);
    return plan;
  }

  // The fastest candidate, unless its arena is a burden and a much smaller one is nearly as fast.
  PlanCandidate WithoutNeedlessMemory(TilingLimits limits) {
    PlanCandidate fastest = planner_.Prepare(source_, limits);
    const Plan large = planner_.Place(fastest).run;
    if (large.arena_bytes < kBurdensomeArenaBytes) return fastest;
    wants_least_ram_ = true;
    limits.may_spend_memory = false;
    TryLimits(limits);
    const Plan small = planner_.Place(best_->candidate).run;
    wants_least_ram_ =
        2 * small.arena_bytes <= large.arena_bytes &&
        EstimateCycles(small.steps) <= (1 + kPriceOfHalfTheArena) * EstimateCycles(large.steps);
    return wants_least_ram_ ? best_->candidate : fastest;
  }

  // Leaves in `best_` the fastest candidate that fits, or else the smallest that has been seen.
  void SearchWithinRam(TilingLimits limits) {
    limits.may_spend_memory = false;
    TryLimits(limits);
    if (!Done() && planner_.MayGroup()) TrySinkingIntoLoops(limits);

    limits.max_scratch_bytes = best_->footprint.bytes / kArenaPerScratch;
    const auto has_large_scratch = [&](const Tiling& tiling) {
      return tiling.scratch_bytes > limits.max_scratch_bytes;
    };
    if (!Done() && AnyTiling(best_->candidate, has_large_scratch)) TryLimits(limits);

    // Products are several times slower without their im2col buffers or their transposed operands, so only a
    // budget gives those up.
    limits.scratch_limit_is_strict = true;
    if (!FitsRam() && AnyTiling(best_->candidate, has_large_scratch)) TryLimits(limits);
    limits.may_transpose = false;
    if (!FitsRam() && AnyTiling(best_->candidate, &Tiling::transposes)) TryLimits(limits);
  }

  // If that helps, the later candidates start from the new graph too.
  void TrySinkingIntoLoops(const TilingLimits& limits) {
    std::optional<Graph> sunk = SinkIntoLoops(source_);
    if (!sunk) return;
    const Footprint before = best_->footprint;
    TryGraph(planner_.Prepare(*sunk, limits));
    if (best_->footprint < before) source_ = *std::move(sunk);
  }

  void TryLimits(const TilingLimits& limits) { TryGraph(planner_.Prepare(source_, limits)); }

  void TryGraph(PlanCandidate candidate) {
    Try(candidate);
    if (Done() || !planner_.MayGroup()) return;
    TryGroups(candidate);
    if (Done()) return;
    Graph spelled = SpellOutViews(candidate.graphs.run);
    if (spelled.nodes == candidate.graphs.run.nodes) return;
    candidate.graphs.run = std::move(spelled);
    TryGroups(candidate);
  }

  void TryGroups(PlanCandidate candidate) {
    const GroupCosts costs = planner_.CostsOf(candidate);
    GroupSearch search(candidate.graphs.run, planner_.BoundaryOfRun(candidate), costs);
    if (!wants_least_ram_) TryGroupsWithinBudget(candidate, search);
    if (!Done()) TrySmallestGroups(candidate, search);
  }

  // Gives the candidate the fastest groups whose live bytes are within `bytes`, if there are any.
  bool ChooseGroups(PlanCandidate& candidate, GroupSearch& search, int64_t bytes) const {
    std::optional<Groups> groups;
    runner_.Timed("chains", [&] { groups = search.Fastest(bytes); });
    if (groups) candidate.groups = *groups;
    return groups.has_value();
  }

  void TryGroupsWithinBudget(PlanCandidate& candidate, GroupSearch& search) {
    // A buffer never spans two pools, so a plan for their sum may not fit. Then one for each pool alone is
    // sought.
    Ints budgets = {budget_};
    for (const Pool& pool : options_.pools) {
      if (pool.bytes < budget_) budgets.push_back(pool.bytes);
    }
    std::ranges::sort(budgets, std::greater());
    for (int64_t asked : budgets) {
      for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
        if (Done() || !ChooseGroups(candidate, search, asked)) break;
        asked = LoweredRequest(asked, Try(candidate).excess, attempt);
      }
    }
  }

  // The groups with the fewest live bytes may leave wide gaps. Then some that have a few more may do better.
  void TrySmallestGroups(PlanCandidate& candidate, GroupSearch& search) {
    int64_t asked = 0;
    runner_.Timed("chains", [&] { asked = search.LeastBytes(); });
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      if (Done() || !ChooseGroups(candidate, search, asked)) return;
      const int64_t near_enough = asked + asked / 50;
      if (attempt > 0 && FitsRam() && best_->footprint.bytes <= near_enough) return;
      const int64_t bytes = Try(candidate).bytes;
      if (bytes <= near_enough) return;
      asked += (bytes - asked) / 3;
    }
  }

  int64_t Excess(const ModelPlan& plan) const {
    return std::max(
        {int64_t{0}, plan.run.arena_bytes - budget_, plan.run.overflow, plan.preparation.overflow});
  }

  // Places a candidate, and keeps it if it is the best so far.
  Footprint Try(const PlanCandidate& candidate) {
    const ModelPlan plan = planner_.Place(candidate);
    const Footprint footprint{Excess(plan), plan.run.arena_bytes};
    if (!best_ || footprint < best_->footprint) best_ = Best{candidate, footprint};
    return footprint;
  }

  bool FitsFlash(const PlanCandidate& candidate) {
    if (!options_.max_flash) return true;
    const FlashUse flash = options_.measure_flash(planner_.Place(candidate));
    if (!least_flash_ || flash.total() < least_flash_->total()) least_flash_ = flash;
    return flash.total() <= *options_.max_flash;
  }

  // The best candidate fits the RAM but not the flash. First its kernels become compact with the tiles that
  // they have, starting with those that do the least work. Then the tiles are chosen anew, for small code.
  ModelPlan WithinFlash(TilingLimits limits) {
    PlanCandidate within_ram = best_->candidate;
    if (!limits.compact) {
      const int64_t macs = MacsOf(within_ram.graphs.run);
      for (const int64_t threshold : {macs / 64 + 1, macs / 16 + 1, macs / 4 + 1, macs + 1}) {
        if (least_flash_->weights > *options_.max_flash) break;
        within_ram.policy.compact_below_macs = threshold;
        if (FitsFlash(within_ram)) return Finish(within_ram);
      }
      limits.compact = true;
      best_.reset();
      SearchWithinRam(limits);
      if (FitsRam()) {
        within_ram = best_->candidate;
        if (FitsFlash(within_ram)) return Finish(within_ram);
      }
    }
    ModelPlan plan = Finish(within_ram);
    plan.over_budget = DescribeFlashShortfall(*least_flash_, options_);
    return plan;
  }

  Graph source_;
  const Target& target_;
  const PlanOptions& options_;
  const PassRunner& runner_;
  CandidatePlanner planner_;
  int64_t budget_;
  bool wants_least_ram_;  // The search then goes on past the first candidate that fits.
  std::optional<Best> best_;
  std::optional<FlashUse> least_flash_;
};

}  // namespace

ModelPlan PlanModel(Graph graph, const Target& target, const PlanOptions& options, const PassRunner& runner) {
  return PlanSearch(std::move(graph), target, options, runner).Run();
}

}  // namespace onnxcc
