#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Broadcasts, AMaskIsComputedAgainFromItsSmallParts) {
  ExpectPass(RecomputeBroadcasts, R"(graph (%pad: i64[40], %x: f32[40, 40]) {
      %m: f32[40, 40] = select(i1 <= i0, f32(%pad[i1]) - 1.0, f32(-9.0))
      %a: f32[40, 40] = %x[i0, i1] + %m[i0, i1]
      %b: f32[40, 40] = %a[i1, i0] * %m[i0, i1]
      return %b })",
             R"(graph (%pad: i64[40], %x: f32[40, 40]) {
      %p: f32[40] = f32(%pad[i0]) - 1.0
      %a: f32[40, 40] = %x[i0, i1] + select(i1 <= i0, %p[i1], f32(-9.0))
      %b: f32[40, 40] = %a[i1, i0] * select(i1 <= i0, %p[i1], f32(-9.0))
      return %b })");
}

TEST(Broadcasts, WhatIsDearOrIsAFactorOfAProductStays) {
  ExpectUnchanged(RecomputeBroadcasts, R"(graph (%u: f32[40], %x: f32[40, 40]) {
      %dear: f32[40, 40] = exp(%u[i0] * %u[i1])
      %factor: f32[40, 40] = %u[i0] + %u[i1]
      %y: f32[40, 40] = reduce sum [40] %x[i0, i2] * %factor[i2, i1] then acc + %dear[i0, i1]
      return %y })");
}

}  // namespace
}  // namespace onnxcc
