// Lifetimes are read off the finished statements, so they cannot disagree with them.
#include "lower/arena.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "memory/demand.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr double kMacsPerLoad = 2;
constexpr int64_t kMostTrips = 1000;  // A larger bound says little about a loop.

class Lifetimes {
 public:
  explicit Lifetimes(Program& program)
      : program_(program),
        blocks_(program.buffers.size(), {.first = INT_MAX, .last = -1}),
        accesses_(blocks_.size()) {
    for (int k = 0; k < std::ssize(program.buffers); ++k) numbers_[program.buffers[k].pointer] = k;
    for (int input : program.inputs) Touch(input);
    Walk(program.body);
    ++now_;
    for (int output : program.outputs) Touch(output);
  }

  std::vector<Block>& blocks() { return blocks_; }
  const std::vector<double>& accesses() const { return accesses_; }  // An estimate, in bytes.

 private:
  void Touch(int buffer) {
    if (blocks_[buffer].last < 0) program_.buffers[buffer].first_step = std::max(step_, 0);
    program_.buffers[buffer].last_step = std::max(step_, 0);
    blocks_[buffer].first = std::min(blocks_[buffer].first, now_);
    blocks_[buffer].last = now_;
    touched_.push_back(buffer);
  }

  void TouchOperands(const Statement& statement) {
    if (statement.kind == Statement::kRun || statement.kind == Statement::kCall) step_ = statement.number;
    for (size_t k = 0; k < statement.operands.size(); ++k) {
      // A kernel writes its first operand once. It reads the others once too, unless it is a contraction.
      const bool read = statement.kind == Statement::kRun && k > 0;
      const double reads = read ? static_cast<double>(program_.steps[step_].macs) / kMacsPerLoad : 0;
      for (const Expr& e : Collect(statement.operands[k], Op::kLocal)) {
        const auto found = numbers_.find(e);
        if (found == numbers_.end()) continue;
        Touch(found->second);
        accesses_[found->second] +=
            trips_ * std::max(reads, static_cast<double>(program_.buffers[found->second].bytes));
      }
    }
  }

  void WalkChain(const Statement& loop) {
    const size_t before = touched_.size();
    const int first_step = step_ + 1;
    ForEachStatement(loop.body, [&](const Statement& statement) { TouchOperands(statement); });
    for (size_t k = before; k < touched_.size(); ++k) {
      Buffer& buffer = program_.buffers[touched_[k]];
      buffer.first_step = std::min(buffer.first_step, first_step);
      buffer.last_step = step_;
    }
  }

  void Walk(const Statements& statements) {
    for (const Statement& statement : statements) {
      const int start = ++now_;
      const size_t before = touched_.size();
      if (statement.kind == Statement::kFor && statement.number == kChainLoop) {
        WalkChain(statement);
        continue;
      }
      TouchOperands(statement);
      const bool loops = statement.kind == Statement::kFor;
      const double outer_trips = trips_;
      if (loops)
        trips_ *= static_cast<double>(std::clamp<int64_t>(statement.operands[1].range().max, 1, kMostTrips));
      Walk(statement.body);
      trips_ = outer_trips;
      Walk(statement.otherwise);
      if (!loops) continue;
      // What a loop finds there on its first trip, it needs on its last.
      ++now_;
      for (size_t k = before, end = touched_.size(); k < end; ++k) {
        const Block& block = blocks_[touched_[k]];
        if (block.first <= start && block.last < now_) Touch(touched_[k]);
      }
    }
  }

  Program& program_;
  std::vector<Block> blocks_;
  std::vector<double> accesses_;
  double trips_ = 1;
  absl::flat_hash_map<Expr, int> numbers_;
  std::vector<int> touched_;
  int now_ = 0;
  int step_ = -1;
};

}  // namespace

void PlanMemory(Program& program, const Target& target, const std::vector<Pool>& pools) {
  Lifetimes lifetimes(program);
  std::vector<Block>& blocks = lifetimes.blocks();
  std::vector<double> heat(blocks.size());
  for (size_t k = 0; k < blocks.size(); ++k) {
    Buffer& buffer = program.buffers[k];
    Block& block = blocks[k];
    if (block.last < 0) buffer.bytes = block.first = block.last = 0;
    if (buffer.place != Buffer::kArena || buffer.bytes == 0) continue;
    block.bytes = buffer.bytes;
    block.alignment = target.AlignmentFor(buffer.bytes, buffer.pointer.dtype());
    if (buffer.over >= 0 && blocks[buffer.over].last == block.first)
      block.overlaps.push_back({buffer.over, buffer.lead});
    heat[k] = lifetimes.accesses()[k] / static_cast<double>(buffer.bytes);
  }
  const PoolPlan plan = PlanPools(blocks, heat, pools.empty() ? std::vector<Pool>(1) : pools);
  for (int pool = 0; pool < std::ssize(plan.plans); ++pool) {
    const auto violation = CheckPlan(InPool(blocks, plan.pools, pool), plan.plans[pool]);
    ONNXCC_CHECK(!violation, violation.value_or(""));
    program.arenas.push_back({pools.empty() ? "arena" : "arena_" + pools[pool].name, plan.plans[pool].bytes});
    program.arena_bytes += plan.plans[pool].bytes;
  }
  const Demand demand = DemandOf(blocks);
  const int64_t peak = std::ranges::max_element(demand.step_bytes) - demand.step_bytes.begin();
  for (int k = 0; k < std::ssize(blocks); ++k) {
    if (program.buffers[k].place != Buffer::kArena) continue;
    program.buffers[k].arena = plan.pools[k];
    program.buffers[k].offset = plan.plans[plan.pools[k]].offsets[k];
    if (blocks[k].bytes > 0 && blocks[k].first <= peak && peak <= blocks[k].last)
      program.peak_buffers.push_back(k);
  }
  program.overflow = plan.overflow;
  program.arena_lower_bound = demand.lower_bound;
}

}  // namespace onnxcc
