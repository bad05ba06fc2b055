#include "analysis/formula.h"
#include "analysis/tiling.h"
#include "passes/passes.h"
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

const Tiling& TilingOf(const Graph& graph) { return *graph.results[0].node->As<ComputeOp>()->tiling; }

TEST(Schedule, PacksWeightsInPanelsAsWideAsTheTile) {
  ExpectPass([](const Graph& graph) { return Schedule(graph, FindTarget("arm-neon")); }, R"(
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
      const Graph after = Schedule(before, target);
      Verify(after);
      ExpectSameResults(before, after, {.relative = 1e-6});
      const Tiling& tiling = TilingOf(after);
      EXPECT_LT(tiling.rows * tiling.vectors, 32);
      EXPECT_EQ(tiling.dot != nullptr, type == DType::kI8 && !target.dots.empty());
    }
  }
}

TEST(Schedule, VectorsRunAlongTheChannelsEvenWhereTheLastIsPartial) {
  for (const int64_t channels : {13, 24, 70}) {
    const Graph graph = Schedule(Convolution(DType::kF32, 28, 8, channels), FindTarget("x86-avx512"));
    EXPECT_EQ(TilingOf(graph).vector_axis, 2);
    EXPECT_EQ(TilingOf(graph).lanes, 16);
  }
}

TEST(Winograd, BothTilesGiveTheSameResultsWithFewerProducts) {
  for (const auto& [size, saving] : {std::pair(15, 1.9), std::pair(31, 3.7)}) {
    const Graph before = Convolution(DType::kF32, size, 32, 32);
    const Graph after = ApplyWinograd(before, FindTarget("x86-avx2"));
    Verify(after);
    EXPECT_GT(static_cast<double>(MacsOf(before)), saving * static_cast<double>(MacsOf(after)));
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
  const Graph after = ApplyWinograd(before, FindTarget("x86-avx2"));
  EXPECT_LT(MacsOf(after), MacsOf(before));
  ExpectSameResults(before, after, {.relative = 3e-6});
}

TEST(Winograd, LeavesWhatItCannotDoOrWouldNotSpeedUp) {
  const auto applies = [](const Graph& graph, std::string_view target) {
    return ApplyWinograd(graph, FindTarget(target)).nodes != graph.nodes;
  };
  EXPECT_FALSE(applies(Convolution(DType::kF32, 64, 32, 32, 2), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kF32, 64, 3, 32), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kI8, 32, 32, 32), "x86-avx2"));
  EXPECT_FALSE(applies(Convolution(DType::kF32, 32, 32, 32), "cortex-m55"));
}

TEST(Subnormals, BecomeZerosWhereTheyAreBusyAndTheUserIsTold) {
  const auto with = [](int rows, std::string_view weights) {
    return Cat("graph (%x: f32[", rows, ", 3]) { %w: f32[3] = constant {", weights, "}  %y: f32[", rows,
               "] = reduce sum [3] %x[i0, i1] * %w[i1]  return %y }");
  };
  std::vector<std::string> notes;
  const auto pass = [&](const Graph& graph) { return FlushSubnormalWeights(graph, notes); };
  ExpectUnchanged(pass, with(4, "1e-40, -1e-45, 1.0"));
  ExpectUnchanged(pass, with(4096, "1.1754944e-38, 0.0, 1.0"));
  EXPECT_TRUE(notes.empty());
  ExpectPass(pass, with(4096, "1e-40, -1e-45, 1.0"), with(4096, "0.0, -0.0, 1.0"), {.relative = 1e-30});
  EXPECT_EQ(notes.size(), 1);
}

}  // namespace
}  // namespace onnxcc
