#include "memory/pools.h"

#include <algorithm>
#include <numeric>

namespace onnxcc {
namespace {

template <typename Key>
std::vector<int> SortedBy(size_t count, Key key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// Every subset of up to this many pools is tried.
constexpr size_t kMostPoolsCombined = 8;

// Keeps in `pool` those of its blocks that it has room for, going by `order`, and spills the others to
// `next`. Room is judged by the bytes that are live together. Fragmentation may make the real arena larger,
// and then the choice is made again with so much less room.
ArenaPlan Fill(const std::vector<Block>& blocks, const std::vector<int>& order, int64_t capacity, int pool,
               int next, std::vector<int>& pools) {
  const std::vector<int> offered = pools;
  for (int64_t room = capacity;;) {
    std::vector<int64_t> live(std::ranges::max(blocks, {}, &Block::last).last + 1);
    int64_t fullest = 0;
    for (const int k : order) {
      const Block& block = blocks[k];
      if (offered[k] != pool || block.bytes == 0) continue;
      const auto begin = live.begin() + block.first;
      const auto end = live.begin() + block.last + 1;
      const int64_t needed = *std::max_element(begin, end) + block.bytes;
      pools[k] = needed <= room ? pool : next;
      if (pools[k] != pool) continue;
      std::for_each(begin, end, [&](int64_t& bytes) { bytes += block.bytes; });
      fullest = std::max(fullest, needed);
    }
    ArenaPlan plan = PlanArena(InPool(blocks, pools, pool));
    if (plan.bytes <= capacity) return plan;
    room = fullest - (plan.bytes - capacity);
  }
}

// `used` lists the pools that may take blocks, the fastest first.
PoolPlan PlanInOrder(const std::vector<Block>& blocks, const std::vector<int>& order,
                     const std::vector<Pool>& pools, const std::vector<int>& used) {
  PoolPlan result{std::vector<int>(blocks.size(), used[0]),
                  std::vector<ArenaPlan>(pools.size(), {std::vector<int64_t>(blocks.size())})};
  for (size_t rank = 0; rank < used.size(); ++rank) {
    const int pool = used[rank];
    ArenaPlan& plan = result.plans[pool] = PlanArena(InPool(blocks, result.pools, pool));
    result.overflow = std::max<int64_t>(plan.bytes - pools[pool].bytes, 0);
    if (result.overflow > 0 && rank + 1 < used.size())
      plan = Fill(blocks, order, pools[pool].bytes, pool, used[rank + 1], result.pools);
  }
  return result;
}

// The subsets of `pools` that are worth a try, those that keep the faster pools first.
std::vector<std::vector<int>> SubsetsOf(const std::vector<int>& pools) {
  std::vector<std::vector<int>> subsets;
  const size_t droppable = std::min(pools.size(), kMostPoolsCombined);
  // A set bit of `mask` drops a pool. The highest bit stands for the fastest, so that one is dropped last.
  for (size_t mask = 0; mask < size_t{1} << droppable; ++mask) {
    std::vector<int> subset;
    for (size_t k = 0; k < pools.size(); ++k) {
      const bool is_dropped = k < droppable && (mask >> (droppable - 1 - k) & 1) != 0;
      if (!is_dropped) subset.push_back(pools[k]);
    }
    if (!subset.empty()) subsets.push_back(std::move(subset));
  }
  return subsets;
}

}  // namespace

std::vector<Block> InPool(std::vector<Block> blocks, const std::vector<int>& pools, int pool) {
  for (size_t k = 0; k < blocks.size(); ++k) {
    if (pools[k] != pool) blocks[k] = {};
    std::erase_if(blocks[k].overlaps, [&](const Block::Overlap& o) { return pools[o.block] != pool; });
  }
  return blocks;
}

PoolPlan PlanPools(const std::vector<Block>& blocks, const std::vector<double>& heat,
                   const std::vector<Pool>& pools, int64_t max_bytes) {
  const auto excess = [&](const PoolPlan& plan) {
    int64_t total = 0;
    for (const ArenaPlan& arena : plan.plans) total += arena.bytes;
    return std::max(plan.overflow, total - max_bytes);
  };
  const std::vector<int> hottest = SortedBy(blocks.size(), [&](int k) { return -heat[k]; });
  // Small hot blocks may take the only room for a large one.
  const std::vector<int> largest = SortedBy(blocks.size(), [&](int k) { return -blocks[k].bytes; });
  const std::vector<int> fastest = SortedBy(pools.size(), [&](int pool) { return pools[pool].access_time; });
  std::optional<PoolPlan> best;
  for (const std::vector<int>& used : SubsetsOf(fastest)) {
    for (const std::vector<int>* order : {&hottest, &largest}) {
      PoolPlan plan = PlanInOrder(blocks, *order, pools, used);
      if (excess(plan) <= 0) return plan;
      // If nothing fits, the answer uses all pools, so that its overflow is that of the slowest one.
      if (!best || (used.size() == pools.size() && excess(plan) < excess(*best))) best = std::move(plan);
      if (used.size() == 1) break;  // Nothing spills, so the order plays no part.
    }
  }
  return *best;
}

}  // namespace onnxcc
