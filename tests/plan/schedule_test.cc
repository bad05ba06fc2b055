#include "analysis/formula.h"
#include "plan/graph_passes.h"
#include "tests/plan/plan_testing.h"

namespace onnxcc {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Scheduled {
  Scheduled(const Graph& before, const Target& target) : graph(TileAndPack(before, target, tilings)) {}
  const Tiling& tiling() const { return *tilings.Of(*graph.results[0].node); }

  Tilings tilings;
  Graph graph;
};

// With small caches, small weights show what large ones do on a real core.
Target WithCaches(std::string_view name, int64_t l2_bytes) {
  Target target = FindTarget(name);
  target.l1_bytes = l2_bytes / 8;
  target.l2_bytes = l2_bytes;
  return target;
}

TEST(Schedule, PacksWeightsInPanelsAsWideAsTheTile) {
  ExpectPass([](const Graph& graph) { return Scheduled(graph, FindTarget("arm-neon")).graph; }, R"(
    graph (%x: f32[64, 2]) {
      %w: f32[3, 2] = constant {1.0, 2.0, 3.0, 4.0, 5.0, 6.0}
      %y: f32[64, 3] = reduce sum [2] %x[i0, i2] * %w[i1, i2]
      return %y
    })",
             R"(
    graph (%x: f32[64, 2]) {
      %w: f32[1, 2, 4] = constant {1.0, 3.0, 5.0, 0.0, 2.0, 4.0, 6.0, 0.0}
      %y: f32[64, 3] = reduce sum [2] %x[i0, i2] * %w[0, i2, i1]
      return %y
    })");
}

TEST(Schedule, KeepsTheResultsAndFitsTheRegistersOnEveryTarget) {
  for (const Target& target : AllTargets()) {
    for (const DType type : {DType::kF32, DType::kI8}) {
      SCOPED_TRACE(Cat(target.name, " ", type));
      const Graph before = Convolution(type, 7, 5, 19);
      const Scheduled scheduled(before, target);
      const Graph& after = scheduled.graph;
      Verify(after);
      ExpectSameResults(before, after, {.relative = 1e-6});
      const Tiling& tiling = scheduled.tiling();
      EXPECT_LT(tiling.rows * tiling.vectors, 32);
      EXPECT_EQ(tiling.dot != nullptr, type == DType::kI8 && !target.dots.empty());
    }
  }
}

TEST(Schedule, VectorsRunAlongTheChannelsEvenWhereTheLastIsPartial) {
  for (const int64_t channels : {13, 24, 70}) {
    const Scheduled scheduled(Convolution(DType::kF32, 28, 8, channels), FindTarget("x86-avx512"));
    EXPECT_EQ(scheduled.tiling().vector_axis, 2);
    EXPECT_EQ(scheduled.tiling().lanes, 16);
  }
}

TEST(Schedule, ATileIsAsLargeAsTheRegistersAllow) {
  const Graph product = MatMul(DType::kF32, 48, 32, 64);
  EXPECT_THAT(TextOf(product, "x86-avx2"), HasSubstr("; 6x16 tile, 8 lanes"));
  EXPECT_THAT(TextOf(product, "x86-avx512"), HasSubstr("; 6x64 tile, 16 lanes"));
}

TEST(Schedule, ASingleRowTakesEnoughVectorsToHideTheLatency) {
  EXPECT_THAT(TextOf(MatMul(DType::kF32, 1, 32, 64), "x86-avx2"), HasSubstr("; 1x64 tile, 8 lanes"));
}

TEST(Schedule, TheRowsOfADepthwiseTileShareTheirLoads) {
  const Plan plan = PlanOf(R"(graph (%x: f32[26, 16], %w: f32[3, 16]) {
      %y: f32[24, 16] = reduce sum [3] %x[i0 + i2, i1] * %w[i2, i1]
      return %y })",
                           {}, "x86-avx2");
  EXPECT_THAT(PrintPlan(plan), HasSubstr("8 lanes, sliding"));
}

TEST(Schedule, WeightsThatOutgrowTheCacheGoByOnce) {
  const Graph product = MatMul(DType::kF32, 24, 64, 64);
  EXPECT_THAT(TextOf(product, WithCaches("x86-avx2", 16 << 10)), HasSubstr("columns outermost"));
  EXPECT_THAT(TextOf(product, "x86-avx2"), Not(HasSubstr("columns outermost")));
}

TEST(Schedule, ADotInstructionNeedsIm2colOnlyForAWindowThatIsNotOneRun) {
  const std::string in_place = TextOf(MatMul(DType::kI8, 12, 32, 8), "cortex-m55");
  EXPECT_THAT(in_place, HasSubstr("dot_across_i8x16"));
  EXPECT_THAT(in_place, Not(HasSubstr("with scratch")));
  EXPECT_THAT(TextOf(Convolution(DType::kI8, 8, 16, 16), "cortex-m55"), HasSubstr("with scratch"));
}

TEST(Schedule, AKernelSaysWhyItIsScalar) {
  const Plan plan = PlanOf(R"(graph (%x: f32[16, 16]) {
      %y: f32[16] = reduce sum [16] pow(%x[i1, i0], %x[i0, i1])
      return %y })",
                           {}, "x86-avx2");
  EXPECT_THAT(PrintPlan(plan), HasSubstr("scalar: vectors lack pow of f32"));
}

TEST(Schedule, TheCallerMayChooseAmongTheRankedTiles) {
  const auto two_rows = [](const Node&, const std::vector<Tiling>& ranked) {
    EXPECT_TRUE(std::ranges::is_sorted(ranked, {}, &Tiling::cost));
    return ranked.at(
        std::ranges::find_if(ranked, [](const Tiling& t) { return t.rows == 2 && t.width() == 8; }) -
        ranked.begin());
  };
  EXPECT_THAT(TextOf(MatMul(DType::kF32, 48, 32, 64), "x86-avx2", {.choose_tiling = two_rows}),
              HasSubstr("; 2x8 tile"));
}

TEST(Streaming, OneRowReadsSeveralPanelsOfWeightsThatNoCacheHolds) {
  const Target target = WithCaches("x86-avx2", 1 << 10);
  const Graph one_row = MatMul(DType::kF32, 1, 64, 64);
  EXPECT_THAT(TextOf(one_row, target),
              HasSubstr("1x16 tile, 8 lanes, columns outermost, one row in 8 vectors"));
  EXPECT_THAT(TextOf(one_row, target, {.goal = Goal::kSize}), Not(HasSubstr("one row in")));
  EXPECT_THAT(TextOf(one_row, "x86-avx2"), Not(HasSubstr("one row in")));
}

TEST(Streaming, ABoundedNumberOfRowsMayBeOne) {
  const Target target = WithCaches("x86-avx2", 1 << 10);
  EXPECT_THAT(TextOf(MatMul(DType::kF32, Symbol("T", {1, 24}), 64, 64), target), HasSubstr("one row in"));
  EXPECT_THAT(TextOf(MatMul(DType::kF32, 24, 64, 64), target), Not(HasSubstr("one row in")));
}

TEST(Threads, DivideTheOutermostAxisThatHasEnoughTiles) {
  const auto text = [](int64_t rows) {
    return TextOf(MatMul(DType::kF32, rows, 128, 128), "generic", {.threads = 2});
  };
  EXPECT_THAT(text(48), HasSubstr("parallel along i0"));
  EXPECT_THAT(text(1), HasSubstr("parallel along i1"));
}

TEST(Threads, AreNoMoreThanTheWorkIsWorth) {
  const auto text = [](int64_t rows) {
    return TextOf(MatMul(DType::kF32, rows, 32, 32), "generic", {.threads = 4});
  };
  EXPECT_THAT(text(4), Not(HasSubstr("threads")));
  EXPECT_THAT(text(20), HasSubstr("2 threads"));
  EXPECT_THAT(text(240), HasSubstr("4 threads"));
}

TEST(Threads, NeverDivideASum) {
  const Plan plan =
      PlanOf("graph (%x: f32[100000]) { %y: f32[] = reduce sum [100000] %x[i0]  return %y }", {.threads = 4});
  EXPECT_THAT(PrintPlan(plan), Not(HasSubstr("parallel")));
}

}  // namespace
}  // namespace onnxcc
