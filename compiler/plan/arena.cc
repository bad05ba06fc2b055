// Liveness is read off the finished steps, so it cannot disagree with them. A buffer is live from the first
// step that uses it to the last, and throughout any loop or group that needs it on every trip. memory/pools.h
// then gives the same bytes to buffers that are never live together.
#include "plan/arena.h"

#include <algorithm>

#include "memory/demand.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// A register tile makes about this many multiply-adds of each element that it loads.
constexpr double kMacsPerLoad = 2;
constexpr int64_t kMostTrips = 1000;  // A larger bound says little about a loop.

// Finds when each buffer is live, and how much it is accessed. It also notes the first and last kernels in
// the plan's buffers, for reports.
class Lifetimes {
 public:
  explicit Lifetimes(Plan& plan)
      : plan_(plan), blocks_(plan.buffers.size()), used_(blocks_.size()), accesses_(blocks_.size()) {
    for (const int input : plan.inputs) Touch(input);
    Walk(plan.steps);
    ++now_;
    for (const int output : plan.outputs) Touch(output);
  }

  bool IsUsed(size_t buffer) const { return used_[buffer]; }
  // There is one for each buffer, with its lifetime but no size yet.
  std::vector<Block>& blocks() { return blocks_; }
  const std::vector<double>& accesses() const { return accesses_; }  // An estimate, in bytes.

  void operator()(const KernelStep& step) {
    ++kernels_;
    Use(step.output, 0);
    // A kernel reads each operand once, unless it is a contraction.
    const double reads = Real(step.summary.macs) / kMacsPerLoad;
    const bool finds_initial = step.node->As<UpdateOp>() && !ReadsInitial(*step.node);
    for (size_t k = finds_initial ? 1 : 0; k < step.inputs.size(); ++k) Use(step.inputs[k], reads);
    if (step.scratch) Use(*step.scratch, reads);
    for (const StagedInput& staged : step.staged) Use(staged.copy, reads);
  }

  void operator()(const CallStep& step) {
    ++kernels_;
    for (const Views* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) Use(view, 0);
    }
    if (step.scratch) Use(*step.scratch, 0);
  }

  void operator()(const SizeStep& step) { Use(step.value, 0); }
  void operator()(const CheckStep& step) { Use(step.condition, 0); }

  // All buffers but those of the tiles are live throughout.
  void operator()(const TileStep& step) {
    const Start start = Here();
    for (const KernelStep& stage : step.stages) {
      ++now_;
      (*this)(stage);
    }
    SpanAllSince(start, step.tile_buffers);
  }

  // To the arena, all of a chain is one moment.
  void operator()(const ChainStep& step) {
    const Start start = Here();
    for (const ChainStep::Band& band : step.bands) (*this)(band.kernel);
    Touch(step.workspace);
    SpanAllSince(start, {});
  }

  void operator()(const IfStep& step) {
    Use(step.condition, 0);
    Walk(step.then_steps);
    Walk(step.else_steps);
  }

  void operator()(const LoopStep& step) {
    const Start start = Here();
    if (step.condition) Use(*step.condition, 0);
    const double outer_trips = trips_;
    trips_ *= Real(std::clamp<int64_t>(step.trips.range().max, 1, kMostTrips));
    Walk(step.body);
    trips_ = outer_trips;
    // What a loop finds there on its first trip, it needs on its last.
    ++now_;
    for (size_t k = start.touched, end = touched_.size(); k < end; ++k) {
      const Block& block = blocks_[touched_[k]];
      if (block.first <= start.moment && block.last < now_) Touch(touched_[k]);
    }
  }

 private:
  struct Start {
    int moment;
    int kernel;
    size_t touched;
  };

  Start Here() const { return {now_, kernels_, touched_.size()}; }

  void Walk(const PlanSteps& steps) {
    for (const PlanStep& step : steps) {
      ++now_;
      VisitStep(step, *this);
    }
  }

  void Touch(int buffer) {
    // What is touched before any kernel counts with the first.
    const int kernel = std::max(kernels_ - 1, 0);
    if (!used_[buffer]) {
      used_[buffer] = true;
      plan_.buffers[buffer].first_step = kernel;
      blocks_[buffer].first = now_;
    }
    plan_.buffers[buffer].last_step = kernel;
    blocks_[buffer].last = now_;
    touched_.push_back(buffer);
  }

  void Use(const View& view, double bytes_read) {
    Touch(view.buffer);
    accesses_[view.buffer] += trips_ * std::max(bytes_read, Real(plan_.buffers[view.buffer].bytes));
  }

  // Makes each buffer that was used since `start` live from then until now.
  void SpanAllSince(const Start& start, const std::vector<int>& exempt) {
    for (size_t k = start.touched, end = touched_.size(); k < end; ++k) {
      const int buffer = touched_[k];
      if (std::ranges::count(exempt, buffer) > 0) continue;
      Touch(buffer);
      blocks_[buffer].first = std::min(blocks_[buffer].first, start.moment);
      plan_.buffers[buffer].first_step = std::min(plan_.buffers[buffer].first_step, start.kernel);
    }
  }

  Plan& plan_;
  std::vector<Block> blocks_;
  std::vector<bool> used_;
  std::vector<double> accesses_;
  double trips_ = 1;          // How often the current step runs.
  std::vector<int> touched_;  // Every use of a buffer so far, in order.
  int now_ = 0;
  int kernels_ = 0;  // The calls so far, counted as Program::steps does.
};

// Notes, for reports, what is live at the peak and the least arena that this allows.
void NotePeak(Plan& plan, const std::vector<Block>& blocks) {
  const Demand demand = DemandOf(blocks);
  const int64_t peak = std::ranges::max_element(demand.step_bytes) - demand.step_bytes.begin();
  plan.peak_buffers.clear();
  for (int k = 0; k < std::ssize(blocks); ++k) {
    if (blocks[k].bytes > 0 && blocks[k].first <= peak && peak <= blocks[k].last)
      plan.peak_buffers.push_back(k);
  }
  plan.arena_lower_bound = demand.lower_bound;
}

}  // namespace

void AssignOffsets(Plan& plan, const Target& target, const std::vector<Pool>& pools, int64_t max_bytes) {
  plan.arenas.clear();
  plan.arena_bytes = 0;
  Lifetimes lifetimes(plan);
  std::vector<Block>& blocks = lifetimes.blocks();
  std::vector<double> heat(blocks.size());
  for (size_t k = 0; k < blocks.size(); ++k) {
    Buffer& buffer = plan.buffers[k];
    Block& block = blocks[k];
    if (!lifetimes.IsUsed(k)) buffer.bytes = 0;
    if (buffer.place != Buffer::kArena || buffer.bytes == 0) continue;
    block.bytes = buffer.bytes;
    block.alignment = target.AlignmentFor(buffer.bytes, buffer.pointer.dtype());
    if (buffer.overlap && blocks[buffer.overlap->buffer].last == block.first)
      block.overlaps.push_back({buffer.overlap->buffer, buffer.overlap->lead});
    heat[k] = lifetimes.accesses()[k] / Real(buffer.bytes);
  }
  const PoolPlan pooled = PlanPools(blocks, heat, pools.empty() ? std::vector<Pool>(1) : pools, max_bytes);
  for (int pool = 0; pool < std::ssize(pooled.plans); ++pool) {
    const auto violation = CheckPlan(InPool(blocks, pooled.pools, pool), pooled.plans[pool]);
    ONNXCC_CHECK(!violation, violation.value_or(""));
    plan.arenas.push_back({pools.empty() ? "arena" : "arena_" + pools[pool].name, pooled.plans[pool].bytes});
    plan.arena_bytes += pooled.plans[pool].bytes;
  }
  for (size_t k = 0; k < blocks.size(); ++k) {
    if (plan.buffers[k].place != Buffer::kArena) continue;
    plan.buffers[k].arena = pooled.pools[k];
    plan.buffers[k].offset = pooled.plans[pooled.pools[k]].offsets[k];
  }
  plan.overflow = pooled.overflow;
  NotePeak(plan, blocks);
}

}  // namespace onnxcc
