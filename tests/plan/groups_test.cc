#include "tests/plan/plan_testing.h"

namespace onnxcc {
namespace {

// Two heads over `length` tokens. `score` is the epilogue of the first product.
std::string Attention(std::string_view length, std::string_view score = "acc") {
  const std::string tokens = Cat("f32[2, ", length, ", 8]");
  const std::string scores = Cat("f32[2, ", length, ", ", length, "]");
  const std::string rows = Cat("f32[2, ", length, "]");
  return Cat("size T in [1, 2048]  graph (%q: ", tokens, ", %k: ", tokens, ", %x: ", tokens, ") {",
             " %s: ", scores, " = reduce sum [8] %q[i0, i1, i3] * %k[i0, i2, i3] then ", score, " %m: ", rows,
             " = reduce max [", length, "] %s[i0, i1, i2]", " %e: ", scores,
             " = exp(%s[i0, i1, i2] - %m[i0, i1])", " %n: ", rows, " = reduce sum [", length,
             "] %e[i0, i1, i2]", " %v: ", tokens, " = abs(%x[i0, i1, i2])", " %o: ", tokens,
             " = reduce sum [", length, "] %e[i0, i1, i3] * %v[i0, i3, i2] then acc / %n[i0, i1]",
             " return %o }");
}

const TileStep& OnlyGroup(const Plan& plan) { return std::get<TileStep>(plan.steps.back()); }

TEST(Groups, AttentionRunsATileOfQueriesAtATime) {
  ExpectPlan(PlanOf(Attention("480"), {.goal = Goal::kRam}), R"(
      $0 = input f32 30720 bytes
      $1 = input f32 30720 bytes
      $2 = input f32 30720 bytes
      $3 = output f32 30720 bytes
      $4 = arena f32 30720 bytes at 0
      $5 = arena f32 1920 bytes at 30720 "tile of tensor"
      $6 = arena f32 4 bytes at 32640 "tile of tensor"
      $7 = arena f32 4 bytes at 32640 "tile of tensor"
      $4 = map($2)
      for tile0 < 2, tile1 < 480 {
        $5 = sum($0, $1) over i0 = tile0 + [1], i1 = tile1 + [1]
        $6 = max($5) over i0 = tile0 + [1], i1 = tile1 + [1]
        $5 = map($5, $6) over i0 = tile0 + [1], i1 = tile1 + [1]
        $7 = sum($5) over i0 = tile0 + [1], i1 = tile1 + [1]
        $3 = sum($5, $4, $7) over i0 = tile0 + [1], i1 = tile1 + [1]
      })");
}

TEST(Groups, AttentionTakesLinearMemoryOnEveryTargetWithoutBeingAsked) {
  for (const Target& target : AllTargets()) {
    for (const std::string_view length : {"2048", "T"}) {
      const Plan plan = PlanOf(Attention(length), {}, target.name);
      EXPECT_EQ(OnlyGroup(plan).stages.size(), 5) << target.name;
      EXPECT_LE(plan.arena_bytes, 2048 * 512) << target.name;
    }
  }
}

bool SkipsKeys(std::string_view score) {
  const Plan plan = PlanOf(Attention("T", score));
  return std::ranges::all_of(OnlyGroup(plan).stages,
                             [](const KernelStep& stage) { return stage.region.size() == 3; });
}

TEST(Groups, ACausalMaskSkipsItsDeadHalf) {
  EXPECT_TRUE(SkipsKeys("select(i2 <= i1, acc, f32(-inf))"));
  EXPECT_TRUE(SkipsKeys("acc + select(i1 < i2, f32(-3e38), f32(0.0))"));
  EXPECT_TRUE(SkipsKeys("select(i2 <= i1, acc + %x[0, i2, 0], f32(-inf))"));
}

TEST(Groups, KeysThatMayHaveWeightAreVisited) {
  EXPECT_FALSE(SkipsKeys("acc"));
  EXPECT_FALSE(SkipsKeys("select(i2 <= i1, acc, f32(-10000.0))"));
  // In these two, all of a row may be masked, and then all of it has the same weight.
  EXPECT_FALSE(SkipsKeys("select(i2 < i1, acc, f32(-3e38))"));
  EXPECT_FALSE(SkipsKeys("select(i2 <= i1, acc + %x[0, i2, 0], f32(-3e38))"));
}

TEST(Groups, ThreadsDivideTheKernelsOfAGroup) {
  const Plan plan = PlanOf(Attention("T"), {.threads = 2});
  EXPECT_EQ(OnlyGroup(plan).stages.front().parallel.value().parts, 2);
  EXPECT_EQ(OnlyGroup(plan).stages.back().parallel.value().parts, 2);
}

TEST(Groups, ABoundedChainNeedsNoMoreThanAFixedOne) {
  const auto arena = [](std::string_view rows) {
    const std::string image = Cat("f32[", rows, ", 64]");
    return PlanOf(Cat("size H in [1, 200]  graph (%x: ", image, ") { %a: ", image,
                      " = exp(%x[i0, i1])  %b: ", image, " = reduce sum [3] %a[i0 + i2 - 1, i1]  %y: ", image,
                      " = reduce max [3] %b[i0 + i2 - 1, i1]  return %y }"),
                  {.goal = Goal::kRam})
        .arena_bytes;
  };
  EXPECT_EQ(arena("H"), arena("200"));
  EXPECT_LE(arena("H"), 6 * 256);
}

TEST(Groups, AKernelSaysWhyItsLargeResultIsStored) {
  const Plan plan = PlanOf(R"(graph (%x: f32[512, 512]) {
      %a: f32[512, 512] = exp(%x[i0, i1])
      %u: f32[512, 512] = update(%a) over [511] at [0, i0 + 1] put state[0, i0]
      %y: f32[] = reduce max [512, 512] %u[i0, i1]
      return %y })");
  EXPECT_THAT(PrintPlan(plan), ::testing::HasSubstr("unfused: its result is needed whole"));
}

}  // namespace
}  // namespace onnxcc
