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
