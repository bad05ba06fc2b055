// Lifetimes are read off the finished statements, so they cannot disagree with them.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "lower/lower.h"
#include "memory/planner.h"
#include "support/error.h"

namespace onnxcc {
namespace {

class Lifetimes {
 public:
  explicit Lifetimes(Program& program)
      : program_(program), blocks_(program.buffers.size(), {.first = INT_MAX, .last = -1}) {
    for (int k = 0; k < std::ssize(program.buffers); ++k) numbers_[program.buffers[k].pointer] = k;
    for (int input : program.inputs) Touch(input);
    Walk(program.body);
    ++now_;
    for (int output : program.outputs) Touch(output);
  }

  std::vector<Block>& blocks() { return blocks_; }

 private:
  void Touch(int buffer) {
    if (blocks_[buffer].last < 0) program_.buffers[buffer].first_step = std::max(step_, 0);
    program_.buffers[buffer].last_step = std::max(step_, 0);
    blocks_[buffer].first = std::min(blocks_[buffer].first, now_);
    blocks_[buffer].last = now_;
    touched_.push_back(buffer);
  }

  void Walk(const Statements& statements) {
    for (const Statement& statement : statements) {
      const int start = ++now_;
      const size_t before = touched_.size();
      if (statement.kind == Statement::kRun) step_ = statement.number;
      for (const Expr& e : Subexpressions(statement.operands)) {
        if (const auto found = numbers_.find(e); found != numbers_.end()) Touch(found->second);
      }
      Walk(statement.body);
      Walk(statement.otherwise);
      if (statement.kind != Statement::kFor) continue;
      // What a loop finds there on its first trip, it needs on its last.
      ++now_;
      for (size_t k = before, end = touched_.size(); k < end; ++k) {
        if (blocks_[touched_[k]].first <= start) Touch(touched_[k]);
      }
    }
  }

  Program& program_;
  std::vector<Block> blocks_;
  absl::flat_hash_map<Expr, int> numbers_;
  std::vector<int> touched_;
  int now_ = 0;
  int step_ = -1;
};

}  // namespace

void PlanMemory(Program& program, const Target& target) {
  Lifetimes lifetimes(program);
  std::vector<Block>& blocks = lifetimes.blocks();
  for (size_t k = 0; k < blocks.size(); ++k) {
    Buffer& buffer = program.buffers[k];
    Block& block = blocks[k];
    if (block.last < 0) buffer.bytes = block.first = block.last = 0;
    if (buffer.place != Buffer::kArena) continue;
    block.bytes = buffer.bytes;
    block.alignment = buffer.bytes >= int64_t{4} * target.alignment
                          ? target.alignment
                          : std::max(Bits(buffer.pointer.dtype()) / 8, 4);
    if (buffer.over >= 0 && blocks[buffer.over].last == block.first)
      block.overlaps.push_back({buffer.over, buffer.lead});
  }
  const ArenaPlan plan = PlanArena(blocks);
  const auto violation = CheckPlan(blocks, plan);
  ONNXCC_CHECK(!violation, violation.value_or(""));
  for (size_t k = 0; k < blocks.size(); ++k) program.buffers[k].offset = plan.offsets[k];
  program.arena_bytes = plan.bytes;
  program.arena_lower_bound = plan.lower_bound;
}

}  // namespace onnxcc
