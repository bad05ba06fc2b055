#include "plan/verify.h"
#include "tests/plan/plan_testing.h"

namespace onnxcc {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

TEST(Placement, ReshapesAndConcatsMoveNothing) {
  ExpectPlan(PlanOf(R"(graph (%x: f32[4, 8]) {
      %a: f32[4, 8] = exp(%x[i0, i1])
      %b: f32[4, 8] = tanh(%x[i0, i1])
      %j: f32[4, 16] = concat(%a, %b) axis 1
      %y: f32[64] = reshape(%j)
      return %y })"),
             R"(
      $0 = input f32 128 bytes
      $1 = output f32 256 bytes
      $1 = map($0)
      $1 + 8 = map($0))");
}

constexpr std::string_view kTwoMaps = R"(graph (%x: f32[16, 16]) {
    %a: f32[16, 16] = exp(%x[i0, i1])
    %b: f32[16, 16] = tanh(%a[i0, i1])
    %c: f32[16, 16] = abs(%b[i1, i0])
    %y: f32[] = reduce sum [16, 16] %c[i0, i1]
    return %y })";

TEST(Placement, AMapWritesOverItsInputUnlessItReordersIt) {
  ExpectPlan(PlanOf(kTwoMaps), R"(
      $0 = input f32 1024 bytes
      $1 = output f32 4 bytes
      $2 = arena f32 1024 bytes at 0
      $3 = arena f32 1024 bytes at 1024
      $2 = map($0)
      $2 = map($2)
      $3 = map($2)
      $1 = sum($3))");
}

TEST(Placement, ARowIsWrittenIntoStateInPlace) {
  ExpectPlan(PlanOf(R"(graph (%cache: f32[100, 4], %row: f32[4], %at: i64[]) {
      %next: f32[100, 4] = update(%cache) over [4] at [index(%at[]), i0] put %row[i0]
      %y: f32[4] = reduce max [100] %next[i1, i0]
      return %next, %y })",
                    {.states = {{0, 0}}}),
             R"(
      $0 = state f32 1600 bytes
      $1 = input f32 16 bytes
      $2 = input i64 8 bytes
      $3 = output f32 16 bytes
      $0 = update($0, $2, $1)
      $3 = max($0))");
}

TEST(Placement, StateThatIsReadLaterIsReplacedAtTheEnd) {
  ExpectPlan(PlanOf(R"(graph (%old: f32[4]) {
      %next: f32[4] = exp(%old[i0])
      %y: f32[4] = %next[i0] - %old[i0]
      return %next, %y })",
                    {.states = {{0, 0}}}),
             R"(
      $0 = state f32 16 bytes
      $1 = arena f32 16 bytes at 0
      $2 = output f32 16 bytes
      $1 = map($0)
      $2 = map($1, $0)
      $0 = copy($1))");
}

TEST(Placement, ALoopUpdatesWhatItCarriesInPlace) {
  ExpectPlan(PlanOf(R"(graph (%x: f32[8]) {
      %a: f32[8] = exp(%x[i0])
      %y: f32[8] = loop(%a) for k < 5 do (%p: f32[8]) { %q: f32[8] = %p[i0] * 0.5  return %q }
      return %y })"),
             R"(
      $0 = input f32 32 bytes
      $1 = output f32 32 bytes
      $2 = arena f32 32 bytes at 0
      $2 = map($0)
      loop k < 5 {
        $2 = map($2)
      }
      $1 = copy($2))");
}

class PlanVerifierTest : public ::testing::Test {
 protected:
  KernelStep& Kernel(size_t k) { return std::get<KernelStep>(plan_.steps.at(k)); }
  Plan plan_ = PlanOf(kTwoMaps);
};

TEST_F(PlanVerifierTest, AcceptsWhatThePlannerMakes) { EXPECT_EQ(FindPlanFault(plan_), std::nullopt); }

TEST_F(PlanVerifierTest, SeesBuffersThatCollide) {
  plan_.buffers[3].offset = 1020;
  plan_.buffers[2].offset = 0;
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("$2 is not written, or is overwritten")));
}

TEST_F(PlanVerifierTest, SeesAMissingStep) {
  plan_.steps.erase(plan_.steps.begin());
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("$2 is not written")));
}

TEST_F(PlanVerifierTest, SeesATransposeInPlace) {
  Kernel(2).output.buffer = 2;
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("writes over an input")));
}

TEST_F(PlanVerifierTest, SeesAWriteToAnInput) {
  Kernel(0).output.buffer = 0;
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("read-only")));
}

TEST_F(PlanVerifierTest, SeesAViewPastItsBuffer) {
  Kernel(0).output.offset = 1;
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("reaches outside $2")));
}

TEST_F(PlanVerifierTest, SeesThreadsThatDivideASum) {
  Kernel(3).parallel = Parallel{0, 2};
  EXPECT_THAT(FindPlanFault(plan_), Optional(HasSubstr("divide a sum")));
}

}  // namespace
}  // namespace onnxcc
