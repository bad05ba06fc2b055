#include "analysis/formula.h"
#include "plan/graph_passes.h"
#include "tests/plan/plan_testing.h"

namespace onnxcc {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Graph WithWinograd(const Graph& graph, std::string_view target) {
  Tilings tilings;
  return ApplyWinograd(graph, FindTarget(target), tilings);
}

// The direct convolution at the end runs only for exceptional tiles.
int64_t UsualMacs(const Graph& filtered) { return MacsOf(filtered) - MacsOf(*filtered.results[0].node); }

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

// In bands, the rows of tiles come first. Otherwise the 6x6 points do.
std::string ShapeOfProducts(int64_t size, int64_t channels) {
  const Graph graph =
      WithWinograd(Convolution(DType::kF32, size, channels, channels, 1, Weights::kReplaceable), "x86-avx2");
  for (const auto& node : graph.nodes) {
    if (MacsOf(*node) > 0) return ShapeText(node->value().shape());
  }
  return "no products";
}

TEST(Winograd, WorksInBandsWhereARowHasManyTiles) {
  EXPECT_EQ(ShapeOfProducts(48, 32), "[12, 6, 6, 12, 32]");
  EXPECT_EQ(ShapeOfProducts(44, 32), "[6, 6, 11, 11, 32]");
}

TEST(Winograd, BandsRereadOnlyWeightsThatAreCachedOrLighterThanTheirData) {
  // The transformed weights of 56 channels fit the second cache, and those of 64 do not.
  EXPECT_EQ(ShapeOfProducts(48, 56), "[12, 6, 6, 12, 56]");
  EXPECT_EQ(ShapeOfProducts(48, 64), "[6, 6, 12, 12, 64]");
  EXPECT_EQ(ShapeOfProducts(64, 64), "[16, 6, 6, 16, 64]");
}

TEST(Winograd, TheTransformOfALargeImageIsMadeABandAtATime) {
  const Graph graph = Convolution(DType::kF32, 128, 32, 32, 1, Weights::kReplaceable);
  EXPECT_THAT(TextOf(graph, "x86-avx2"), HasSubstr("= map($0) over i0 = tile0 + [1]; in 32 tiles"));
}

TEST(Winograd, IsOnlyForSpeedWithMemoryToSpend) {
  constexpr std::string_view kMark = "exceptional tiles computed directly";
  const Graph graph = Convolution(DType::kF32, 16, 32, 32, 1, Weights::kReplaceable);
  EXPECT_THAT(TextOf(graph, "x86-avx2"), HasSubstr(kMark));
  EXPECT_THAT(TextOf(graph, "x86-avx2", {.max_ram = 1 << 20}), HasSubstr(kMark));
  EXPECT_THAT(TextOf(graph, "x86-avx2", {.max_ram = 64}), Not(HasSubstr(kMark)));
  EXPECT_THAT(TextOf(graph, "x86-avx2", {.goal = Goal::kSize}), Not(HasSubstr(kMark)));
  EXPECT_THAT(TextOf(graph, "x86-avx2", {.goal = Goal::kRam}), Not(HasSubstr(kMark)));
  EXPECT_THAT(TextOf(graph, "x86-avx2", {.keeps_narrow = true}), Not(HasSubstr(kMark)));
}

}  // namespace
}  // namespace onnxcc
