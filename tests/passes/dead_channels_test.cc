#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

Graph RemoveAll(const Graph& graph) { return RemoveDeadChannels(graph, 1); }

TEST(DeadChannels, ConstantOnesJoinTheBiasAndUnreadOnesGo) {
  ExpectPass(RemoveAll, R"(
    graph (%x: i8[2]) {
      %u: i8[4, 2] = constant {1, 2, 0, 0, 3, 4, 5, 6}
      %a: i32[4] = constant {1, 7, 2, 3}
      %v: i8[2, 4] = constant {1, 2, 0, 3, 4, 5, 0, 6}
      %b: i32[2] = constant {10, 20}
      %h: i8[4] = reduce sum [2] i32(%x[i1]) * i32(%u[i0, i1]) then i8(acc + %a[i0])
      %y: i32[2] = reduce sum [4] i32(%h[i1]) * i32(%v[i0, i1]) then acc + %b[i0]
      return %y
    })",
             R"(
    graph (%x: i8[2]) {
      %u: i8[2, 2] = constant {1, 2, 5, 6}
      %a: i32[2] = constant {1, 3}
      %h: i8[2] = reduce sum [2] i32(%x[i1]) * i32(%u[i0, i1]) then i8(acc + %a[i0])
      %b: i32[2] = constant {24, 55}
      %v: i8[2, 2] = constant {1, 3, 4, 6}
      %y: i32[2] = reduce sum [2] i32(%h[i1]) * i32(%v[i0, i1]) then acc + %b[i0]
      return %y
    })");
}

TEST(DeadChannels, GoThroughPoolsAndReshapesOfFloats) {
  const Graph graph = RunCheckedPass(RemoveAll, R"(
    graph (%x: f32[2, 6]) {
      %u: f32[3, 2] = constant {1.0, 2.0, 0.0, 0.0, 3.0, 4.0}
      %v: f32[3] = constant {0.5, 2.0, -1.0}
      %h: f32[3, 6] = reduce sum [2] %x[i2, i1] * %u[i0, i2] then max(0.0, acc + 1.5)
      %p: f32[3, 1] = reduce max [6] %h[i0, i2]
      %r: f32[3] = reshape(%p)
      %y: f32[] = reduce sum [3] %r[i0] * %v[i0]
      return %y
    })",
                                     {.relative = 1e-6});
  EXPECT_EQ(graph.results[0].node->As<ComputeOp>()->window, Shape{2});
}

TEST(DeadChannels, OneIsLeftWhereAllAreDead) {
  RunCheckedPass(RemoveAll, R"(
    graph (%x: i8[2]) {
      %u: i8[3, 2] = constant {0, 0, 0, 0, 0, 0}
      %v: i8[3] = constant {1, 2, 3}
      %h: i8[3] = reduce sum [2] i32(%x[i1]) * i32(%u[i0, i1]) then i8(acc + 5)
      %y: i32[] = reduce sum [3] i32(%h[i0]) * i32(%v[i0])
      return %y
    })");
}

TEST(DeadChannels, SomeStayToMakeAMultiple) {
  const Graph graph = RunCheckedPass([](const Graph& before) { return RemoveDeadChannels(before, 4); }, R"(
    graph (%x: i8[2]) {
      %u: i8[7] = constant {1, 2, 3, 4, 5, 6, 7}
      %v: i8[7] = constant {0, 2, 0, 0, 5, 0, 0}
      %h: i8[7] = reduce sum [2] %x[i1] * %u[i0]
      %y: i8[] = reduce sum [7] %h[i0] * %v[i0]
      return %y
    })");
  EXPECT_EQ(graph.results[0].node->As<ComputeOp>()->window, Shape{4});
}

TEST(DeadChannels, StayWhereTheyCanBeSeen) {
  const auto with = [](std::string_view reader) {
    return Cat(R"(graph (%x: i8[2, 5]) {
      %u: i8[3, 2] = constant {1, 2, 0, 0, 3, 4}
      %v: i8[3, 2] = constant {1, 2, 3, 4, 5, 6}
      %h: i8[3, 5] = reduce sum [2] i32(%x[i2, i1]) * i32(%u[i0, i2]) then i8(acc + 5)
      %y: i32[5] = )",
               reader, " }");
  };
  // At a padded border, as a result, by position, and in a maximum.
  ExpectUnchanged(RemoveAll, with("reduce sum [3, 2] i32(%h[i1, i0 + i2]) * i32(%v[i1, i2]) return %y"));
  ExpectUnchanged(RemoveAll, with("reduce sum [3] i32(%h[i1, i0]) * i32(%v[i1, 0]) return %y, %h"));
  ExpectUnchanged(RemoveAll, with("reduce sum [3] i32(%h[2 - i1, i0]) * i32(%v[i1, 0]) return %y"));
  ExpectUnchanged(RemoveAll, with("reduce max [3] i32(%h[i1, i0]) * i32(%v[i1, 0]) return %y"));
}

TEST(DeadChannels, StayWhereOnlyTheRunKnowsHowOftenTheyCount) {
  ExpectUnchanged(RemoveAll, R"(
    size N in [1, 16]
    graph (%x: f32[N]) {
      %u: f32[2, 2] = constant {0.0, 0.0, 1.0, 2.0}
      %h: f32[2, N] = reduce sum [2] %x[i1] * %u[i0, i2] then acc + 1.5
      %y: f32[] = reduce sum [2, N] %h[i0, i1]
      return %y
    })");
}

}  // namespace
}  // namespace onnxcc
