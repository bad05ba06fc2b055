#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Scales, MoveIntoTheWeightsAndTheBias) {
  ExpectPass(FoldScales, R"(
    graph (%x: f32[2]) {
      %w: f32[2, 2] = constant {1.0, 2.0, 3.0, 4.0}
      %s: f32[2] = constant {2.0, 0.5}
      %y: f32[2] = reduce sum [2] %x[i1] * %w[i0, i1] then max(0.0, (acc + 1.0) * %s[i0] + 3.0)
      return %y
    })",
             R"(
    graph (%x: f32[2]) {
      %w: f32[2, 2] = constant {2.0, 4.0, 1.5, 2.0}
      %b: f32[2] = constant {5.0, 3.5}
      %y: f32[2] = reduce sum [2] %x[i1] * %w[i0, i1] then max(0.0, acc + %b[i0])
      return %y
    })",
             {.relative = 1e-6});
}

TEST(Scales, StayWhereTheyAreInfiniteOrDifferByPosition) {
  for (const char* scale : {"%s[i1]", "%r[i0]"}) {
    const Graph graph = RunCheckedPass(FoldScales, Cat(R"(
      graph (%x: f32[2, 2]) {
        %w: f32[2, 2] = constant {1.0, 0.0, 3.0, 4.0}
        %s: f32[2] = constant {inf, 0.5}
        %r: f32[2] = constant {2.0, 0.5}
        %y: f32[2, 2] = reduce sum [2] %x[i0, i2] * %w[i1, i2] then acc * )",
                                                       scale, " return %y }"));
    EXPECT_TRUE(graph.results[0].node->As<ComputeOp>()->result.Is(Op::kMul));
  }
}

TEST(Scales, NeitherOverflowNorSpreadTheConstants) {
  for (const char* formula :
       {"%w[i1] then acc * 1e10", "%w[i0 + i1 - i2] then acc * 0.5", "%w[i1] then acc + %w[i0] + %w[i1]"}) {
    const Graph graph = RunCheckedPass(FoldScales,
                                       Cat(R"(
      graph (%x: f32[5, 2]) {
        %w: f32[5] = constant {1e30, 2.0, 3.0, 4.0, 5.0}
        %y: f32[5, 5] = reduce sum [2] %x[i0, i2] * )",
                                           formula, " return %y }"),
                                       {.relative = 1e-6});
    ASSERT_EQ(graph.results[0].node->inputs.size(), 2) << formula;
    EXPECT_EQ(ConstantOf(graph.results[0].node->inputs[1])->Double(1), 2) << formula;
  }
}

}  // namespace
}  // namespace onnxcc
