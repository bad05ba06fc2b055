#include "plan/candidate.h"

#include <algorithm>
#include <cmath>

#include "analysis/input_axes.h"
#include "analysis/streamed_weights.h"
#include "passes/passes.h"
#include "plan/arena.h"
#include "plan/graph_passes.h"
#include "plan/group_search.h"
#include "plan/print.h"
#include "plan/row_reads.h"
#include "plan/staging.h"
#include "plan/verify.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The arena may grow for staged weights by this share, or by these bytes if they are more.
constexpr double kStagingGrowth = 0.3;
constexpr int64_t kLeastStagingBytes = 4096;

// Makes the arenas of the run large enough for the preparation too.
void ShareArenas(ModelPlan& plan) {
  plan.run.arena_bytes = 0;
  for (size_t k = 0; k < plan.run.arenas.size(); ++k) {
    Arena& arena = plan.run.arenas[k];
    arena.bytes = std::max(arena.bytes, plan.preparation.arenas[k].bytes);
    plan.run.arena_bytes += arena.bytes;
  }
}

}  // namespace

CandidatePlanner::CandidatePlanner(const Target& target, const PlanOptions& options, const PassRunner& runner)
    : target_(target),
      options_(options),
      runner_(runner),
      placement_{.io_in_arena = options.io_in_arena, .reuse = runner.level > 0, .states = options.states},
      max_ram_(options.max_ram.value_or(kUnlimitedBytes)) {}

GroupCosts CandidatePlanner::CostsOf(const PlanCandidate& candidate) const {
  const GroupCosts::Options options{.keep_in_cache = options_.goal != Goal::kSize,
                                    .threads = options_.threads};
  return {candidate.graphs.run, candidate.tilings, target_, options};
}

Boundary CandidatePlanner::BoundaryOfRun(const PlanCandidate& candidate) const {
  return BoundaryOf(candidate.graphs.run, placement_);
}

PlanCandidate CandidatePlanner::Prepare(Graph graph, TilingLimits limits) const {
  // No copy in another order can be made of an image that arrives by rows.
  const bool by_rows = ArrivesByRows(graph);
  if (by_rows) limits.may_spend_memory = false;
  limits.streams_weights = !limits.compact && StreamsWeights(graph, target_);
  const bool trades_memory_for_time = limits.may_spend_memory && options_.goal == Goal::kSpeed;
  const bool may_widen = !options_.keeps_narrow;

  PlanCandidate candidate{.policy = {.limits = limits, .threads = options_.threads}};
  Tilings& tilings = candidate.tilings;
  runner_.Run("winograd", 2, graph, [&](const Graph& g) {
    return trades_memory_for_time && may_widen ? ApplyWinograd(g, target_, tilings) : g;
  });
  runner_.Run("schedule", 2, graph, [&](const Graph& g) {
    const Graph blocked = trades_memory_for_time ? BlockForCaches(g, target_, tilings, may_widen) : g;
    return TileAndPack(blocked, target_, tilings, limits, options_.choose_tiling);
  });
  runner_.Run("common", 1, graph, EliminateCommonNodes);
  runner_.Run("views", 1, graph, FindViews);
  if (by_rows) graph = SpellOutViews(WithRowReads(graph));
  runner_.Run("order", 2, graph, [&](const Graph& g) { return OrderForMemory(g, options_.io_in_arena); });
  candidate.graphs = SplitPreparation(graph);
  if (by_rows) DelayRowReads(candidate.graphs.run);

  if (MayGroup()) {
    runner_.Timed("chains", [&] {
      const GroupCosts costs = CostsOf(candidate);
      GroupSearch search(candidate.graphs.run, BoundaryOfRun(candidate), costs);
      candidate.groups = search.Fastest(kUnlimitedBytes).value_or(Groups());
    });
  }
  if (by_rows) ExpectRowsInChains(candidate.graphs.run, candidate.groups);
  return candidate;
}

ModelPlan CandidatePlanner::PlaceWith(const PlanCandidate& candidate,
                                      const PlacementOptions& placement) const {
  const auto place = [&](const Graph& graph, const Groups& groups, const KernelPolicy& policy,
                         const PlacementOptions& options) {
    PlanBuilder builder(target_, candidate.tilings, policy);
    Plan plan = PlaceTensors(graph, groups, builder, options);
    AssignOffsets(plan, target_, options_.pools, max_ram_);
    return plan;
  };
  ModelPlan plan;
  runner_.Timed("plan", [&] {
    plan.preparation = place(candidate.graphs.preparation, Groups(), {.limits = candidate.policy.limits},
                             PlacementOptions());
    plan.run = place(candidate.graphs.run, candidate.groups, candidate.policy, placement);
  });
  ShareArenas(plan);
  return plan;
}

ModelPlan CandidatePlanner::Finish(const PlanCandidate& candidate, int64_t max_staged_arena) const {
  PlacementOptions checked = placement_;
  checked.check_chains = true;
  ModelPlan plan = PlaceWith(candidate, checked);
  runner_.Timed("staging", [&] { StageWithinBudgets(plan, max_staged_arena); });
  VerifyPlan(plan.preparation);
  VerifyPlan(plan.run);
  runner_.Print("chains", [&] { return PrintGroups(plan.run); });
  runner_.Print("staging", [&] { return PrintPlan(plan.run); });
  runner_.Print("plan", [&] { return PrintPlan(plan.run); });
  return plan;
}

// With pools the weights stay in flash, which may be faster than the pool that they would get.
void CandidatePlanner::StageWithinBudgets(ModelPlan& plan, int64_t max_staged_arena) const {
  if (target_.costs.flash.miss == 0 || !options_.pools.empty() || !runner_.Enabled("staging", 2)) return;
  const int64_t present = plan.run.arena_bytes;
  const int64_t growth = std::max<int64_t>(std::llround(Real(present) * kStagingGrowth), kLeastStagingBytes);
  const int64_t allowed = std::clamp(max_staged_arena, present, present + growth);
  int64_t asked = allowed;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    ModelPlan staged = plan;
    if (!StageWeights(staged.run, target_, asked)) return;
    AssignOffsets(staged.run, target_, {}, max_ram_);
    ShareArenas(staged);
    if (options_.max_flash && options_.measure_flash(staged).total() > *options_.max_flash) return;
    if (staged.run.arena_bytes <= allowed) {
      plan = std::move(staged);
      return;
    }
    asked = LoweredRequest(asked, staged.run.arena_bytes - allowed, attempt);
  }
}

int64_t LoweredRequest(int64_t asked, int64_t excess, int attempt) {
  return asked - (std::max(excess, asked / 32) << attempt);
}

}  // namespace onnxcc
