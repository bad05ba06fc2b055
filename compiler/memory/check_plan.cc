// A wrong plan would corrupt results in silence, so every plan is checked. A sweep over the steps keeps the
// live blocks sorted by address. Each block that starts is compared with those that its bytes meet, and with
// the others that start in the same step. They may meet only where a Block::Overlap allows it.
#include <algorithm>
#include <map>

#include "memory/planner.h"
#include "support/text.h"

namespace onnxcc {
namespace {

class PlanSweep {
 public:
  PlanSweep(const std::vector<Block>& blocks, const ArenaPlan& plan) : blocks_(blocks), plan_(plan) {}

  // Takes the blocks that start in `step`, and returns two blocks that collide there.
  std::optional<std::pair<int, int>> Enter(int step, std::vector<int> starting) {
    Retire(step - 1);
    std::sort(starting.begin(), starting.end(), [&](int a, int b) { return Begin(a) < Begin(b); });
    for (auto k = starting.begin(); k != starting.end(); ++k) {
      for (auto old = by_end_.upper_bound(Begin(*k)); old != by_end_.end(); ++old) {
        if (Begin(old->second) >= End(*k)) break;
        if (!MayCover(*k, old->second)) return std::pair(old->second, *k);
      }
      for (auto next = k + 1; next != starting.end() && Begin(*next) < End(*k); ++next) {
        if (!MayCover(*k, *next) && !MayCover(*next, *k)) return std::pair(*k, *next);
      }
    }
    // What was covered ends in this step, so the blocks that stay are disjoint again.
    Retire(step);
    for (const int k : starting) {
      if (blocks_[k].last == step) continue;
      by_end_[End(k)] = k;
      endings_.emplace(blocks_[k].last, k);
    }
    return std::nullopt;
  }

 private:
  int64_t Begin(int k) const { return plan_.offsets[k]; }
  int64_t End(int k) const { return Begin(k) + blocks_[k].bytes; }

  // Forgets the blocks that end in `step` or earlier.
  void Retire(int step) {
    for (; !endings_.empty() && endings_.begin()->first <= step; endings_.erase(endings_.begin())) {
      by_end_.erase(End(endings_.begin()->second));
    }
  }

  bool MayCover(int output, int input) const {
    const auto allows = [&](Block::Overlap o) {
      return o.block == input && Begin(output) + o.lead <= Begin(input);
    };
    const Block& block = blocks_[output];
    return blocks_[input].last == block.first &&
           std::any_of(block.overlaps.begin(), block.overlaps.end(), allows);
  }

  const std::vector<Block>& blocks_;
  const ArenaPlan& plan_;
  std::map<int64_t, int> by_end_;    // The live blocks, by the offset of their end.
  std::multimap<int, int> endings_;  // The same, by their last step.
};

}  // namespace

std::optional<std::string> CheckPlan(const std::vector<Block>& blocks, const ArenaPlan& plan) {
  if (plan.offsets.size() != blocks.size()) {
    return Cat(plan.offsets.size(), " offsets for ", blocks.size(), " blocks");
  }
  std::map<int, std::vector<int>> starting;
  for (int k = 0; k < blocks.size(); ++k) {
    const int64_t offset = plan.offsets[k];
    if (offset < 0 || offset > plan.bytes - blocks[k].bytes) return Cat("block ", k, " is outside the arena");
    if (offset % blocks[k].alignment != 0) return Cat("block ", k, " is misaligned");
    if (blocks[k].bytes > 0) starting[blocks[k].first].push_back(k);
  }
  PlanSweep sweep(blocks, plan);
  for (const auto& [step, newcomers] : starting) {
    if (const auto pair = sweep.Enter(step, newcomers)) {
      return Cat("blocks ", pair->first, " and ", pair->second, " collide in step ", step);
    }
  }
  return std::nullopt;
}

}  // namespace onnxcc
