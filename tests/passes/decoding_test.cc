#include <gtest/gtest.h>

#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Positions, OnlyTheLastRowIsComputed) {
  ExpectPass(KeepPositionsThatAreRead, R"(
    size T in [1, 16]
    graph (%x: f32[T, 8]) {
      %h: f32[T, 8] = reduce sum [8] %x[i0, i2] * %x[i0, i1]
      %y: f32[8] = exp(%h[T - 1, i0])
      return %y
    })",
             R"(
    size T in [1, 16]
    graph (%x: f32[T, 8]) {
      %h: f32[1, 8] = reduce sum [8] %x[T - 1, i2] * %x[T - 1, i1] then exp(acc)
      %y: f32[8] = reshape(%h)
      return %y
    })");
}

TEST(Positions, TwoRowsThatAreReadKeepAll) {
  ExpectUnchanged(KeepPositionsThatAreRead, R"(
    size T in [1, 16]
    graph (%x: f32[T, 8]) {
      %h: f32[T, 8] = tanh(%x[i0, i1])
      %y: f32[8] = %h[T - 1, i0] + %h[0, i0]
      return %y
    })");
}

constexpr char kAttention[] = R"(
    size T in [1, 16]
    size P in [0, 4096]
    graph (%q: f32[T, 8], %past: f32[P, 8], %k: f32[T, 8]) {
      %keys: f32[P + T, 8] = concat(%past, %k) axis 0
      %scaled: f32[P + T, 8] = %keys[i0, i1] * 0.5
      %s: f32[T, P + T] = reduce sum [8] %q[i0, i2] * %scaled[i1, i2]
      %p: f32[T, P + T] = tanh(%s[i0, i1])
      %y: f32[T, 8] = reduce sum [P + T] %p[i0, i2] * %keys[i2, i1]
      return %y, %keys
    })";

TEST(Caches, AFactorOfTheKeysMovesBehindTheSum) {
  EXPECT_EQ(RunCheckedPass(ReadCachesInPlace, kAttention).nodes.size(), Parse(kAttention).nodes.size() - 1);
}

TEST(Queries, OneQueryGetsItsOwnBranch) {
  const Graph graph =
      RunCheckedPass([](const Graph& g) { return BranchOnSingleQuery(ReadCachesInPlace(g)); }, kAttention);
  const auto* branches = graph.results[0].node->As<IfOp>();
  ASSERT_NE(branches, nullptr);
  for (const auto& node : branches->then_branch.nodes) {
    const auto* op = node->As<ComputeOp>();
    EXPECT_TRUE(op == nullptr || !op->term.defined() || node->value().dim(0) == Expr(1));
  }
}

}  // namespace
}  // namespace onnxcc
