#include "tests/plan/plan_testing.h"

namespace onnxcc {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Optional;

// Each of the two tensors inside takes 16 KiB.
constexpr std::string_view kThreeWindows = R"(graph (%x: f32[64, 64]) {
    %a: f32[64, 64] = reduce max [3, 3] %x[i0 + i2 - 1, i1 + i3 - 1] from MaxPool "a"
    %b: f32[64, 64] = reduce sum [3, 3] %a[i0 + i2 - 1, i1 + i3 - 1] from AveragePool "b"
    %y: f32[64, 64] = reduce max [3, 3] %b[i0 + i2 - 1, i1 + i3 - 1] from MaxPool "y"
    return %y })";

ModelPlan PlanThreeWindows(const PlanOptions& options) {
  return PlanModel(Parse(kThreeWindows), FindTarget("cortex-m4"), options);
}

TEST(RamBudget, ChangesNothingIfItIsMetAnyway) {
  const std::string fastest = PrintPlan(PlanThreeWindows({}).run);
  EXPECT_THAT(fastest, Not(HasSubstr("chain in")));
  EXPECT_EQ(PrintPlan(PlanThreeWindows({.max_ram = 32 << 10}).run), fastest);
}

TEST(RamBudget, IsMetWithAChain) {
  const ModelPlan plan = PlanThreeWindows({.max_ram = 4096});
  EXPECT_EQ(plan.over_budget, std::nullopt);
  EXPECT_LE(plan.run.arena_bytes, 4096);
  EXPECT_THAT(PrintPlan(plan.run), HasSubstr("chain in"));
}

TEST(RamBudget, ThatCannotBeMetNamesOneThatCan) {
  const ModelPlan nearest = PlanThreeWindows({.max_ram = 100});
  const int64_t least = nearest.run.arena_bytes;
  EXPECT_THAT(nearest.over_budget, Optional(AllOf(HasSubstr(Cat("can be reached is ", least, " bytes")),
                                                  HasSubstr("rows from a to y"))));
  EXPECT_EQ(PlanThreeWindows({.max_ram = least}).over_budget, std::nullopt);
  EXPECT_EQ(PlanThreeWindows({.goal = Goal::kRam}).run.arena_bytes, least);
}

TEST(RamBudget, OfPoolsKeepsEachArenaWithinItsOwn) {
  const ModelPlan plan = PlanThreeWindows({.pools = {{"fast", 12 << 10, 1}, {"slow", 12 << 10, 2}}});
  EXPECT_EQ(plan.over_budget, std::nullopt);
  EXPECT_LE(plan.run.arenas.at(0).bytes, 12 << 10);
  EXPECT_LE(plan.run.arenas.at(1).bytes, 12 << 10);
}

TEST(RamBudget, ShrinksAnIm2colBufferAndThenGivesItUp) {
  const Graph graph = Convolution(DType::kI8, 8, 16, 16);
  const auto arena = [&](const PlanOptions& options) {
    return PlanOf(graph, options, FindTarget("cortex-m55")).arena_bytes;
  };
  constexpr int64_t kRowBytes = 144;  // A row has 3x3 taps of 16 channels.
  EXPECT_GT(arena({}), kRowBytes);
  EXPECT_LE(arena({.max_ram = kRowBytes}), kRowBytes);
  EXPECT_EQ(arena({.max_ram = 0}), 0);
}

// A product with little work, and then one with much. Each kernel counts as 1000 bytes, or 100 if compact.
ModelPlan PlanWithinFlash(int64_t max_flash) {
  const auto measure = [](const ModelPlan& plan) {
    FlashUse flash{.weights = 50, .code = 0};
    ForEachKernel(plan.run.steps, [&](const KernelStep& step) { flash.code += step.compact ? 100 : 1000; });
    return flash;
  };
  const Graph graph = Parse(R"(graph (%x: f32[64, 8], %w: f32[8, 8]) {
      %a: f32[8] = reduce sum [8] %x[0, i1] * %w[i1, i0]
      %b: f32[64, 8] = reduce sum [8] %x[i0, i2] * %w[i2, i1]
      return %a, %b })");
  return PlanModel(graph, FindTarget("cortex-m4"), {.max_flash = max_flash, .measure_flash = measure});
}

TEST(FlashBudget, MakesTheKernelsWithTheLeastWorkCompactFirst) {
  const std::string buffers = R"(
      $0 = input f32 2048 bytes
      $1 = input f32 256 bytes
      $2 = output f32 32 bytes
      $3 = output f32 2048 bytes
  )";
  ExpectPlan(PlanWithinFlash(2050).run, buffers + "$2 = sum($0, $1)\n $3 = sum($0, $1)");
  ExpectPlan(PlanWithinFlash(2049).run, buffers + "$2 = sum($0, $1) compact\n $3 = sum($0, $1)");
  ExpectPlan(PlanWithinFlash(1149).run, buffers + "$2 = sum($0, $1) compact\n $3 = sum($0, $1) compact");
}

TEST(FlashBudget, ThatCannotBeMetNamesOneThatCan) {
  EXPECT_THAT(PlanWithinFlash(249).over_budget, Optional(HasSubstr("can be reached is about 250 bytes")));
  EXPECT_EQ(PlanWithinFlash(250).over_budget, std::nullopt);
}

// Its 1 KiB of weights is too much for the cache in front of a Cortex-M4's flash.
Graph RereadsItsWeights() { return MatMul(DType::kF32, 96, 16, 16); }

TEST(Staging, CopiesWeightsThatAreReadManyTimesToTheArena) {
  ExpectPlan(PlanOf(RereadsItsWeights(), {}, FindTarget("cortex-m4")), R"(
      $0 = input f32 6144 bytes
      $1 = output f32 6144 bytes
      $2 = weights f32 1024 bytes
      $3 = arena f32 1024 bytes at 0 "staged weights"
      $1 = sum($0, $2) staging $2 in $3)");
}

TEST(Staging, LeavesWeightsInFlashWhereACopyWouldNotPay) {
  EXPECT_THAT(TextOf(MatMul(DType::kF32, 1, 16, 16), "cortex-m4"), Not(HasSubstr("staging")));
  EXPECT_THAT(TextOf(RereadsItsWeights(), "cortex-m7"), Not(HasSubstr("staging")));
}

TEST(Staging, TakesOnlyTheRamThatTheGoalAndTheBudgetLeave) {
  const auto text = [](const PlanOptions& options) {
    return TextOf(RereadsItsWeights(), "cortex-m4", options);
  };
  EXPECT_THAT(text({.max_ram = 1024}), HasSubstr("staging"));
  EXPECT_THAT(text({.max_ram = 1023}), Not(HasSubstr("staging")));
  EXPECT_THAT(text({.goal = Goal::kRam}), Not(HasSubstr("staging")));
  EXPECT_THAT(text({.pools = {{"sram", 1 << 20}}}), Not(HasSubstr("staging")));
}

}  // namespace
}  // namespace onnxcc
