#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Fuse, MovementAndElementwiseNodesBecomeOne) {
  ExpectPass(Fuse, R"(
    graph (%x: f32[2, 3]) {
      %t: f32[3, 2] = %x[i1, i0]
      %e: f32[3, 2] = exp(%t[i0, i1])
      %y: f32[3, 2] = %e[i0, i1] + 1.0
      return %y
    })",
             "graph (%x: f32[2, 3]) { %y: f32[3, 2] = exp(%x[i1, i0]) + 1.0  return %y }");
}

TEST(Fuse, AProductTakesPaddingBeforeAndAResidualAfter) {
  ExpectPass(Fuse, R"(
    graph (%x: f32[5], %w: f32[3]) {
      %p: f32[7] = %x[i0 - 1]
      %c: f32[5] = reduce sum [3] %p[i0 + i1] * %w[i1]
      %y: f32[5] = max(0.0, %c[i0] + %x[i0])
      return %y
    })",
             R"(
    graph (%x: f32[5], %w: f32[3]) {
      %y: f32[5] = reduce sum [3] %x[i0 + i1 - 1] * %w[i1] then max(0.0, acc + %x[i0])
      return %y
    })");
}

TEST(Fuse, CostlyWorkIsNeverRepeated) {
  ExpectUnchanged(
      Fuse, "graph (%x: f32[3]) { %e: f32[3] = exp(%x[i0])  %y: f32[4, 3] = %e[i1] + %x[i1]  return %y }");
  ExpectUnchanged(Fuse, R"(
    graph (%x: f32[3]) {
      %e: f32[3] = exp(%x[i0])
      %s: f32[] = reduce sum [3] %e[i0]
      %y: f32[3] = %e[i0] / %s[]
      return %y
    })");
}

TEST(Fuse, AnExportedSumGetsNoEpilogue) {
  ExpectUnchanged(
      Fuse, "graph (%x: f32[3]) { %s: f32[] = reduce sum [3] %x[i0]  %y: f32[] = exp(%s[])  return %s, %y }");
}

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

TEST(Layout, ChannelsGoLastAndTheTransposesBetweenLayersCancel) {
  const auto pass = [](const Graph& graph) { return Fuse(ChooseLayouts(graph)); };
  const std::string weights = "%w: f32[4, 4] = constant {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2}";
  ExpectPass(pass, Cat("graph (%x: f32[4, 6]) {", weights, R"(
      %a: f32[4, 6] = reduce sum [4] %x[i2, i1] * %w[i0, i2]
      %p: f32[4, 3] = reduce max [2] %a[i0, i1 * 2 + i2]
      %b: f32[4, 3] = reduce sum [4] %p[i2, i1] * %w[i0, i2]
      return %b })"),
             Cat("graph (%x: f32[4, 6]) {", weights, R"(
      %a: f32[6, 4] = reduce sum [4] %x[i2, i0] * %w[i1, i2]
      %p: f32[3, 4] = reduce max [2] %a[i0 * 2 + i2, i1]
      %b: f32[3, 4] = reduce sum [4] %p[i0, i2] * %w[i1, i2]
      %y: f32[4, 3] = %b[i1, i0]
      return %y })"));
}

TEST(Views, AreCopiesThatMoveNoElement) {
  ExpectPass(FindViews, "graph (%x: f32[1, 3]) { %y: f32[3, 1] = %x[0, i0]  return %y }",
             "graph (%x: f32[1, 3]) { %y: f32[3, 1] = reshape(%x)  return %y }");
  ExpectUnchanged(FindViews, "graph (%x: f32[2, 3]) { %y: f32[3, 2] = %x[i1, i0]  return %y }");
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

TEST(Fuse, AReaderOfOnePartOfAConcatReadsThatPart) {
  ExpectPass(Fuse, R"(
    graph (%a: f32[2], %b: f32[3], %c: f32[2]) {
      %j: f32[7] = concat(%a, %b, %c) axis 0
      %y: f32[2] = %j[i0 + 3] + %j[i0 + 5]
      return %y
    })",
             "graph (%a: f32[2], %b: f32[3], %c: f32[2]) { %y: f32[2] = %b[i0 + 1] + %c[i0]  return %y }");
}

}  // namespace
}  // namespace onnxcc
