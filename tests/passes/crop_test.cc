#include <gtest/gtest.h>

#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Crop, TheStepsThatSeeThePaddingGo) {
  ExpectPass(CropToWhatIsRead, R"(
    graph (%x: f32[100]) {
      %a: f32[100] = reduce sum [3] %x[i0 + i1 - 2]
      %y: f32[] = reduce sum [3] %a[i0 * 2 + 95]
      return %y
    })",
             R"(
    graph (%x: f32[100]) {
      %a: f32[5] = reduce sum [3] %x[i0 + i1 + 93]
      %y: f32[] = reduce sum [3] %a[i0 * 2]
      return %y
    })");
}

TEST(Crop, AReadPastTheEndStillGivesZero) {
  ExpectPass(CropToWhatIsRead, R"(
    graph (%x: f32[8]) {
      %a: f32[8] = exp(%x[i0])
      %y: f32[4] = %a[i0 + 6]
      return %y
    })",
             R"(
    graph (%x: f32[8]) {
      %a: f32[2] = exp(%x[i0 + 6])
      %y: f32[4] = %a[i0]
      return %y
    })");
}

}  // namespace
}  // namespace onnxcc
