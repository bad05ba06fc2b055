#include "memory/pools.h"

#include <algorithm>
#include <numeric>

#include "memory/occupancy.h"
#include "support/math.h"

namespace onnxcc {
namespace {

template <typename Key>
std::vector<int> SortedBy(size_t count, Key key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// First fit, in the given order. The blocks that find no room move on to the pool `next`.
ArenaPlan Fill(const std::vector<Block>& blocks, const std::vector<int>& order, int64_t capacity, int next,
               std::vector<int>& pools) {
  ArenaPlan plan{std::vector<int64_t>(blocks.size())};
  Occupancy occupancy(std::ranges::max(blocks, {}, &Block::last).last + 1);
  for (const int k : order) {
    const Block& block = blocks[k];
    if (block.bytes == 0) continue;
    std::vector<const ByteRanges*> taken;
    occupancy.Collect(block.first, block.last, taken);
    int64_t offset = 0;
    for (int64_t before = -1; before != offset;) {
      before = offset;
      for (const ByteRanges* ranges : taken)
        offset = RoundUp(ranges->NextFit(offset, block.bytes), block.alignment);
    }
    if (offset + block.bytes > capacity) {
      pools[k] = next;
      continue;
    }
    occupancy.Add(block.first, block.last, offset, offset + block.bytes);
    plan.offsets[k] = offset;
    plan.bytes = std::max(plan.bytes, offset + block.bytes);
  }
  return plan;
}

PoolPlan PlanInOrder(const std::vector<Block>& blocks, const std::vector<int>& order,
                     const std::vector<Pool>& pools) {
  const std::vector<int> by_speed = SortedBy(pools.size(), [&](int p) { return pools[p].access_time; });
  PoolPlan result{std::vector<int>(blocks.size(), by_speed[0]), std::vector<ArenaPlan>(pools.size())};
  for (size_t rank = 0; rank < pools.size(); ++rank) {
    const int pool = by_speed[rank];
    const std::vector<Block> left = InPool(blocks, result.pools, pool);
    ArenaPlan& plan = result.plans[pool] = PlanArena(left);
    result.overflow = std::max<int64_t>(plan.bytes - pools[pool].bytes, 0);
    if (result.overflow > 0 && rank + 1 < pools.size())
      plan = Fill(left, order, pools[pool].bytes, by_speed[rank + 1], result.pools);
  }
  return result;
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
                   const std::vector<Pool>& pools) {
  PoolPlan hottest = PlanInOrder(blocks, SortedBy(blocks.size(), [&](int k) { return -heat[k]; }), pools);
  if (hottest.overflow == 0 || pools.size() == 1) return hottest;
  // Small hot blocks may have taken the only room for a large one.
  PoolPlan largest =
      PlanInOrder(blocks, SortedBy(blocks.size(), [&](int k) { return -blocks[k].bytes; }), pools);
  return largest.overflow < hottest.overflow ? largest : hottest;
}

}  // namespace onnxcc
