#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

// A running sum that records every step, at `position`, and then `reader`.
std::string Recorded(std::string_view position, std::string_view reader) {
  return Cat(R"(size T in [1, 9]  graph (%x: f32[T, 4]) {
      %zero: f32[4] = f32(0.0)
      %empty: f32[T, 4] = f32(7.0)
      %sum: f32[4], %all: f32[T, 4] = loop(%zero, %empty, %x) for t < T do (%s: f32[4], %a: f32[T, 4], %p: f32[T, 4]) {
        %next: f32[4] = %s[i0] + %p[t, i0]
        %more: f32[T, 4] = update(%a) over [4] at [)",
             position, R"(, i0] put %next[i0]
        return %next, %more }
      %y: f32[4] = )",
             reader, " return %y }");
}

// The steps that the loop of the graph keeps.
Expr StepsKept(const Graph& graph) {
  const auto loop =
      std::ranges::find_if(graph.nodes, [](const auto& node) { return node->template As<LoopOp>(); });
  return (*loop)->value(1).dim(0);
}

TEST(LastSteps, ALoopKeepsOnlyTheStepsThatAreRead) {
  for (const std::string_view position : {"t", "T - 1 - t"}) {
    EXPECT_EQ(StepsKept(RunCheckedPass(KeepStepsThatAreRead, Recorded(position, "abs(%all[T - 1, i0])"))),
              Expr(1));
    EXPECT_EQ(
        StepsKept(RunCheckedPass(KeepStepsThatAreRead, Recorded(position, "%all[0, i0] - %all[T - 1, i0]"))),
        Expr(2));
    EXPECT_EQ(StepsKept(RunCheckedPass(KeepStepsThatAreRead, Recorded(position, "abs(%all[5, i0])"))),
              Expr(1));
  }
}

TEST(LastSteps, AStepThatIsNeverWrittenKeepsItsInitialValue) {
  EXPECT_EQ(StepsKept(RunCheckedPass(KeepStepsThatAreRead, Recorded("t * 2", "abs(%all[T - 1, i0])"))),
            Expr(1));
}

TEST(LastSteps, AllStayWhereAllAreRead) {
  ExpectUnchanged(KeepStepsThatAreRead, Recorded("t", "reduce max [T] %all[i1, i0]"));
}

}  // namespace
}  // namespace onnxcc
