#include "memory/planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace onnxcc {
namespace {

// The definition of a valid plan, pair by pair.
bool IsValid(const std::vector<Block>& blocks, const std::vector<int64_t>& at) {
  const auto covers = [&](size_t a, size_t b) {
    return blocks[a].first == blocks[b].last &&
           std::ranges::any_of(blocks[a].overlaps,
                               [&](Block::Overlap o) { return o.block == b && at[a] + o.lead <= at[b]; });
  };
  for (size_t a = 0; a < at.size(); ++a) {
    if (at[a] % blocks[a].alignment != 0) return false;
    for (size_t b = 0; b < a; ++b) {
      const bool in_time = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
      const bool in_space =
          std::max(at[a], at[b]) < std::min(at[a] + blocks[a].bytes, at[b] + blocks[b].bytes);
      if (in_time && in_space && !covers(a, b) && !covers(b, a)) return false;
    }
  }
  return true;
}

std::vector<Block> RandomBlocks(std::mt19937& random, int count, int most_bytes) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::vector<Block> blocks(count);
  for (Block& block : blocks) {
    block = {.bytes = below(most_bytes), .alignment = 1 << below(3), .first = below(count)};
    block.last = block.first + below(4);
  }
  for (Block& block : blocks) {
    for (int k = 0; k < count; ++k) {
      if (blocks[k].last == block.first && below(2) == 0)
        block.overlaps.push_back({k, below(most_bytes) / 2});
    }
  }
  return blocks;
}

// Builds the blocks of a network, one layer a step.
struct Network {
  // With a lead, the output may overwrite its first input if this is the last use of that.
  int Layer(int64_t bytes, const std::vector<int>& inputs, std::optional<int64_t> lead = std::nullopt) {
    const int step = static_cast<int>(blocks.size());
    for (const int input : inputs) blocks[input].last = step;
    blocks.push_back({.bytes = bytes, .alignment = 16, .first = step, .last = step});
    if (lead) blocks.back().overlaps.push_back({inputs[0], *lead});
    return step;
  }
  std::vector<Block> blocks;
};

std::vector<Block> InvertedResiduals(bool overlap) {
  Network net;
  int64_t side = 112;
  int64_t channels = 16;
  int x = net.Layer(side * side * channels, {});
  const auto layer = [&](int64_t bytes, const std::vector<int>& inputs) {
    const int64_t lead = std::max<int64_t>(bytes - net.blocks[inputs[0]].bytes, 0) + bytes / side;
    return net.Layer(bytes, inputs, overlap ? std::optional(lead) : std::nullopt);
  };
  for (const int64_t next : {24, 32, 64, 160}) {
    for (int repeat = 0; repeat < 3; ++repeat) {
      const int wide = layer(side * side * channels * 6, {x});
      if (repeat == 0) side /= 2;
      const int filtered = layer(side * side * channels * 6, {wide});
      channels = next;
      x = layer(side * side * channels, repeat == 0 ? std::vector{filtered} : std::vector{filtered, x});
    }
  }
  return net.blocks;
}

std::vector<Block> Transformer(int layers) {
  Network net;
  constexpr int64_t kTokens = 8192;
  const int mask = net.Layer(1024, {});
  int x = net.Layer(kTokens, {});
  for (int layer = 0; layer < layers; ++layer) {
    const int norm = net.Layer(kTokens, {x, net.Layer(128, {x})});
    const int q = net.Layer(kTokens, {norm});
    const int k = net.Layer(kTokens, {norm});
    const int v = net.Layer(kTokens, {norm});
    const int weights = net.Layer(2 * kTokens, {net.Layer(2 * kTokens, {q, k, mask})}, 0);
    x = net.Layer(kTokens, {x, net.Layer(kTokens, {weights, v})}, 0);
    x = net.Layer(kTokens, {x, net.Layer(4 * kTokens, {net.Layer(kTokens, {x})})}, 0);
  }
  return net.blocks;
}

void ExpectOptimal(const std::vector<Block>& blocks) {
  const ArenaPlan plan = PlanArena(blocks);
  EXPECT_EQ(CheckPlan(blocks, plan), std::nullopt);
  EXPECT_EQ(plan.bytes, plan.lower_bound);
}

TEST(Planner, PlansNothing) { EXPECT_EQ(PlanArena({}).bytes, 0); }

TEST(Planner, ReachesTheBoundOnNetworks) {
  ExpectOptimal(InvertedResiduals(false));
  ExpectOptimal(InvertedResiduals(true));
  ExpectOptimal(Transformer(12));
}

TEST(Planner, ReachesTheBoundOnChainsOfAnySizes) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    Network net;
    for (int k = 0, x = net.Layer(16, {}); k < 30; ++k) x = net.Layer(16 * (1 + random() % 100), {x});
    ExpectOptimal(net.blocks);
  }
}

TEST(Planner, AddsUpTheLeadsOfAChain) {
  Network net;
  for (int k = 0, x = net.Layer(1600, {}); k < 5; ++k) x = net.Layer(1600, {x}, 32);
  ExpectOptimal(net.blocks);
  EXPECT_EQ(PlanArena(net.blocks).bytes, 1600 + 5 * 32);
}

TEST(Planner, ScalesToLongAndToWideGraphs) {
  ExpectOptimal(Transformer(1700));
  std::vector<Block> wide(20'000);
  for (int k = 0; k < wide.size(); ++k) wide[k] = {.bytes = 1 + k % 7, .first = k, .last = 20'000};
  ExpectOptimal(wide);
}

TEST(Planner, NeverLetsLiveBlocksCollide) {
  std::mt19937 random(2);
  for (int round = 0; round < 150; ++round) {
    const std::vector<Block> blocks = RandomBlocks(random, 1 + round % 25, 200);
    const ArenaPlan plan = PlanArena(blocks);
    ASSERT_TRUE(IsValid(blocks, plan.offsets)) << "round " << round;
    ASSERT_EQ(CheckPlan(blocks, plan), std::nullopt);
    ASSERT_LE(plan.lower_bound, plan.bytes);
    if (round % 10 == 0) {
      ASSERT_EQ(PlanArena(blocks).offsets, plan.offsets);
    }
  }
}

TEST(CheckPlan, AgreesWithTheDefinition) {
  std::mt19937 random(3);
  int valid = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::vector<Block> blocks = RandomBlocks(random, 5, 12);
    ArenaPlan plan{.bytes = 64};
    for (const Block& block : blocks) plan.offsets.push_back(random() % 8 * block.alignment);
    ASSERT_EQ(!CheckPlan(blocks, plan), IsValid(blocks, plan.offsets)) << "round " << round;
    valid += IsValid(blocks, plan.offsets);
  }
  EXPECT_GT(valid, 200);
  EXPECT_LT(valid, 4800);
}

TEST(CheckPlan, NamesBlocksOutOfPlace) {
  const std::vector<Block> blocks = {{.bytes = 8, .alignment = 4}};
  EXPECT_EQ(CheckPlan(blocks, {.offsets = {4}, .bytes = 8}), "block 0 is outside the arena");
  EXPECT_EQ(CheckPlan(blocks, {.offsets = {2}, .bytes = 16}), "block 0 is misaligned");
}

}  // namespace
}  // namespace onnxcc
