#include "plan/group_costs.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "plan/attention.h"
#include "plan/cycles.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The share of a stage's work that edges and partial tiles add, however tall the bands are.
constexpr double kBandedShare = 0.02;
// A workspace that is this much smaller than the tensors that it replaces is in a nearer cache than they.
constexpr int64_t kCacheRatio = 32;
// The share of its time that attention may lose for memory that is linear in the length, cache or no cache.
constexpr double kPriceOfLinearMemory = 0.25;
// Smaller scores are no burden on any target.
constexpr int64_t kLeastScoreBytes = 4096;

// The bytes of the operands that every tile along the innermost loop reads again: weights, or keys and
// values.
int64_t SharedBytes(const TileGroup& group, const TileGroup::Stage& stage) {
  const Indices axes = Axes(stage.node->value().shape());
  int64_t shared = 0;
  for (const Expr& load : Collect(stage.node->As<ComputeOp>()->term, Op::kLoad)) {
    if (Uses(load, axes[stage.axes.back()])) continue;
    int64_t bytes = CapacityBytes(load.tensor());
    for (size_t k = 0; k + 1 < group.loops.size(); ++k) {
      if (Uses(load, axes[stage.axes[k]])) bytes /= group.loops[k].extent.range().max;
    }
    shared += bytes;
  }
  return shared;
}

// The lanes that stay empty for each that works, where the tiles cut the axis along which a map's vectors
// run.
double IdleLanes(const TileGroup& group, const TileGroup::Stage& stage, const Tilings& tilings,
                 const Target& target) {
  const Shape& shape = stage.node->value().shape();
  for (size_t k = 0; k < group.loops.size() && !tilings.Of(*stage.node); ++k) {
    const int64_t lanes = std::min<int64_t>(target.WidestUnit().lanes, shape[stage.axes[k]].range().max);
    const bool innermost =
        stage.axes[k] + 1 == std::ssize(shape) && MostElements(group.TileShape(stage)) > group.loops[k].size;
    if (innermost && group.loops[k].size < lanes) return Real(lanes) / Real(group.loops[k].size) - 1;
  }
  return 0;
}

}  // namespace

GroupCosts::GroupCosts(const Graph& graph, const Tilings& tilings, const Target& target, Options options)
    : tilings_(tilings), target_(target), options_(options) {
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      if (!node->As<ComputeOp>() || CapacityBytes(node->value()) < kLeastScoreBytes) continue;
      const auto passes_on = [&](Value input) {
        return scores_.contains(input) && MostElements(input.shape()) <= MostElements(node->value().shape());
      };
      if (IsOuterProduct(*node) || std::ranges::any_of(node->inputs, passes_on))
        scores_.insert(node->value());
    }
  });
}

// Just above the size of the cache, groups measure no faster.
bool GroupCosts::Spills(Value tensor) const {
  return options_.keep_in_cache && target_.HasL2Cache() && !IsFixed(tensor) &&
         CapacityBytes(tensor) > 2 * target_.l2_bytes;
}

double GroupCosts::CyclesOf(const Node& node) const {
  const auto [found, added] = cycles_.try_emplace(&node);
  if (added) found->second = PlanningCost(node, tilings_.Of(node), target_);
  return found->second;
}

// A call costs its start, and the rows at its end that fill no register tile. A short one also keeps fewer
// threads busy than the whole node would.
double GroupCosts::CallOverhead(const Node& node, double calls) const {
  const Value result = node.value();
  const double cycles = CyclesOf(node);
  const double rows =
      Real(MostElements(result.shape())) / Real(result.rank() > 1 ? result.dim(-1).range().max : 1);
  const auto busy_threads = [&](double work) {
    return std::clamp<double>(work / target_.costs.thread_part, 1, options_.threads);
  };
  const double idle = cycles / busy_threads(cycles / calls) - cycles / busy_threads(cycles);
  return calls * target_.costs.call + cycles * (kBandedShare + std::min(0.5, calls / rows)) + idle;
}

double GroupCosts::BandOverhead(const ChainStage& stage) const {
  const double bands = Real(stage.bands);
  return CallOverhead(*stage.node, bands) + bands * Real(WeightBytes(*stage.node)) * target_.costs.near_byte;
}

double GroupCosts::MoveCost(const RowOrder& order, RowPacking packing) const {
  return Real(order.kept_bytes) * target_.costs.moved_byte * (packing == RowPacking::kTight ? 2 : 1);
}

double GroupCosts::CacheGain(int64_t spilled, int64_t working_set) const {
  const bool fits = working_set <= std::max(target_.l2_bytes / 2, spilled / kCacheRatio);
  return fits ? Real(spilled) * target_.costs.spilled_byte : 0;
}

// Whether the group makes the memory of attention linear in the length: it holds scores, none enter or leave
// it, and its workspace is small.
bool GroupCosts::MakesMemoryLinear(const TileGroup& group, int64_t workspace) const {
  if (scores_.contains(group.stages.back().node->value())) return false;
  const auto is_inner = [&](Value tensor) {
    return std::ranges::count(group.stages, tensor.node, &TileGroup::Stage::node) > 0;
  };
  bool holds_scores = false;
  int64_t largest_operand = 0;
  for (const TileGroup::Stage& stage : group.stages) {
    const bool makes_scores = scores_.contains(stage.node->value());
    holds_scores |= makes_scores;
    for (const Value input : stage.node->inputs) {
      if (is_inner(input) || IsFixed(input)) continue;
      if (scores_.contains(input)) return false;
      if (makes_scores) largest_operand = std::max(largest_operand, CapacityBytes(input));
    }
  }
  return holds_scores && workspace <= std::max(target_.l2_bytes / 2, largest_operand);
}

// The cycles of the stages that write or read scores.
double GroupCosts::AttentionCycles(const TileGroup& group) const {
  const auto is_scores = [&](Value tensor) { return scores_.contains(tensor); };
  double cycles = 0;
  for (const TileGroup::Stage& stage : group.stages) {
    if (is_scores(stage.node->value()) || std::ranges::any_of(stage.node->inputs, is_scores))
      cycles += CyclesOf(*stage.node);
  }
  return cycles;
}

double GroupCosts::CostOf(const TileGroup& group) const {
  const double tiles = Real(group.Tiles());
  double overhead = 0;
  int64_t shared = 0;
  int64_t spilled = 0;
  for (const TileGroup::Stage& stage : group.stages) {
    overhead +=
        CallOverhead(*stage.node, tiles) + CyclesOf(*stage.node) * IdleLanes(group, stage, tilings_, target_);
    shared += SharedBytes(group, stage);
    const Value result = stage.node->value();
    if (&stage != &group.stages.back() && Spills(result)) spilled += CapacityBytes(result);
  }
  const int64_t workspace = group.WorkspaceBytes();
  const bool stays_cached = workspace + shared <= target_.l2_bytes;
  overhead += tiles * Real(shared) * (stays_cached ? target_.costs.near_byte : target_.costs.far_byte);
  const double worth_of_linear_memory =
      MakesMemoryLinear(group, workspace) ? AttentionCycles(group) * kPriceOfLinearMemory : 0;
  return overhead - CacheGain(spilled, workspace) - worth_of_linear_memory;
}

}  // namespace onnxcc
