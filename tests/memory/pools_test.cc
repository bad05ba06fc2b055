#include "memory/pools.h"

#include <gtest/gtest.h>

#include <random>

namespace onnxcc {
namespace {

TEST(Pools, TheFastestTakesTheHottestThatFit) {
  const std::vector<Block> blocks = {{60, 1, 0, 1}, {200, 1, 0, 1}, {60, 1, 1, 2}, {90, 1, 3, 3}};
  const PoolPlan plan = PlanPools(blocks, {2, 9, 3, 1}, {{"slow", 1000, 5}, {"fast", 100, 1}});
  EXPECT_EQ(plan.pools, (std::vector{0, 0, 1, 1}));
  EXPECT_EQ(plan.plans[0].bytes, 260);
  EXPECT_EQ(plan.plans[1].bytes, 90);
  EXPECT_EQ(plan.overflow, 0);
}

TEST(Pools, ALargeBlockGetsTheOnlyRoomForIt) {
  const std::vector<Block> blocks = {{30, 1, 0, 0}, {90, 1, 0, 0}};
  const PoolPlan plan = PlanPools(blocks, {9, 1}, {{"fast", 100, 1}, {"slow", 50, 5}});
  EXPECT_EQ(plan.pools, (std::vector{1, 0}));
  EXPECT_EQ(plan.overflow, 0);
}

TEST(Pools, AFurtherPoolNeverMakesAPlanTooLarge) {
  const std::vector<Block> blocks = {{40, 1, 0, 0}, {100, 1, 1, 1}};
  const PoolPlan plan = PlanPools(blocks, {9, 1}, {{"fast", 50, 1}, {"slow", 100, 5}}, 100);
  EXPECT_EQ(plan.pools, (std::vector{1, 1}));
  EXPECT_EQ(plan.plans[0].bytes + plan.plans[1].bytes, 100);
}

TEST(Pools, SeededPlansAreValidAndOnlyTheSlowestOverflows) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const std::vector<Pool> pools = {{"middle", 300, 2}, {"slow", 400, 3}, {"fast", 100, 1}};
  for (int round = 0; round < 20; ++round) {
    std::vector<Block> blocks;
    std::vector<double> heat;
    for (int k = 0; k < 20; ++k) {
      blocks.push_back({1 + below(250), 1 << below(5), k, k + below(6)});
      heat.push_back(below(10));
    }
    const PoolPlan plan = PlanPools(blocks, heat, pools);
    for (int k = 0; k < 3; ++k) {
      EXPECT_EQ(CheckPlan(InPool(blocks, plan.pools, k), plan.plans[k]), std::nullopt);
      EXPECT_EQ(std::max<int64_t>(plan.plans[k].bytes - pools[k].bytes, 0), k == 1 ? plan.overflow : 0);
    }
  }
}

}  // namespace
}  // namespace onnxcc
