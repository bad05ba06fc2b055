#include "analysis/formula.h"
#include "plan/graph_passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

// Channels last, with seeded weights.
Graph Convolution(DType type, int64_t size, int64_t inputs, int64_t outputs, int64_t stride = 1) {
  std::mt19937 random(1);
  GraphBuilder builder;
  const Value x = Parameter({type, {size, size, inputs}});
  const Value w = Constant(SeededTensor(type, {outputs, inputs, 3, 3}, random));
  const DType sum = IsFloat(type) ? type : DType::kI32;
  return builder.Finish(
      {Sum({size / stride, size / stride, outputs}, {inputs, 3, 3}, [&](const Indices& i, const Indices& r) {
        return Cast(sum, x(i[0] * stride + r[1] - 1, i[1] * stride + r[2] - 1, r[0])) *
               Cast(sum, w(i[2], r[0], r[1], r[2]));
      })});
}

struct Scheduled {
  Scheduled(const Graph& before, const Target& target) : graph(TileAndPack(before, target, tilings)) {}
  const Tiling& tiling() const { return *tilings.Of(*graph.results[0].node); }

  Tilings tilings;
  Graph graph;
};

Graph WithWinograd(const Graph& graph, std::string_view target) {
  Tilings tilings;
  return ApplyWinograd(graph, FindTarget(target), tilings);
}

// The direct convolution at the end runs only for exceptional tiles.
int64_t UsualMacs(const Graph& filtered) { return MacsOf(filtered) - MacsOf(*filtered.results[0].node); }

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

TEST(Winograd, BothTilesGiveTheSameResultsWithFewerProducts) {
  for (const auto& [size, saving] : {std::pair(15, 1.9), std::pair(31, 3.7)}) {
    const Graph before = Convolution(DType::kF32, size, 32, 32);
    const Graph after = WithWinograd(before, "x86-avx2");
    Verify(after);
    EXPECT_GT(static_cast<double>(MacsOf(before)), saving * static_cast<double>(UsualMacs(after)));
    ExpectSameResults(before, after, {.relative = 3e-6});
  }
}

TEST(Winograd, TakesInNothingFromBeyondACrop) {
  constexpr int64_t kCrop = 31;
  std::mt19937 random(1);
  GraphBuilder builder;
  const Value x = Parameter({DType::kF32, {40, 40, 32}});
  const Value framed =
      Compute(x.shape(), [&](const Indices& i) { return Select(i[0] < kCrop && i[1] < kCrop, x(i), -1e9); });
  const Value w = Constant(SeededTensor(DType::kF32, {32, 32, 3, 3}, random));
  const Graph before =
      builder.Finish({Sum({kCrop - 2, kCrop - 2, 32}, {32, 3, 3}, [&](const Indices& i, const Indices& r) {
        return framed(i[0] + r[1], i[1] + r[2], r[0]) * w(i[2], r[0], r[1], r[2]);
      })});
  const Graph after = WithWinograd(before, "x86-avx2");
  EXPECT_GT(UsualMacs(after), 0);
  EXPECT_LT(UsualMacs(after), MacsOf(before));
  ExpectSameResults(before, after, {.relative = 3e-6});
}

TEST(Winograd, LeavesWhatItCannotDoOrWouldNotSpeedUp) {
  const auto applies = [](const Graph& graph, std::string_view target) {
    return WithWinograd(graph, target).nodes != graph.nodes;
  };
  EXPECT_FALSE(applies(Convolution(DType::kF32, 64, 32, 32, 2), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kF32, 64, 3, 32), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kI8, 32, 32, 32), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kF32, 32, 32, 32), "cortex-m55"));
}

}  // namespace
}  // namespace onnxcc
