#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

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

}  // namespace
}  // namespace onnxcc
