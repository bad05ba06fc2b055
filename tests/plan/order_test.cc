#include "plan/graph_passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

Graph Order(const Graph& graph) { return OrderForMemory(graph, /*ports_in_arena=*/false); }

TEST(Order, FinishesOneBranchBeforeTheNext) {
  ExpectPass(Order, R"(graph (%x: f32[4]) {
      %a: f32[4, 9] = exp(%x[i0])
      %b: f32[4, 9] = abs(%x[i0])
      %s: f32[4] = reduce max [9] %a[i0, i1]
      %t: f32[4] = reduce max [9] %b[i0, i1]
      %y: f32[4] = %s[i0] - %t[i0]
      return %y })",
             R"(graph (%x: f32[4]) {
      %a: f32[4, 9] = exp(%x[i0])
      %s: f32[4] = reduce max [9] %a[i0, i1]
      %b: f32[4, 9] = abs(%x[i0])
      %t: f32[4] = reduce max [9] %b[i0, i1]
      %y: f32[4] = %s[i0] - %t[i0]
      return %y })");
}

TEST(Order, KeepsAnOrderThatIsAsGood) {
  const char* text = R"(graph (%x: f32[4]) {
      %a: f32[4] = exp(%x[i0])
      %b: f32[2] = abs(%x[i0])
      %y: f32[4, 2] = %a[i0] - %b[i1]
      return %y })";
  ExpectPass(Order, text, text);
}

TEST(SpellOutViews, LeavesResultsAndOuterAxesAlone) {
  ExpectPass(SpellOutViews, R"(graph (%x: f32[3, 2]) {
      %a: f32[3, 2, 2] = %x[i0, i1] * %x[i0, i2]
      %r: f32[3, 4] = reshape(%a)
      %j: f32[3, 6] = concat(%x, %r) axis 1
      %k: f32[6, 6] = concat(%j, %j) axis 0
      %y: f32[18] = reshape(%j)
      return %k, %y })",
             R"(graph (%x: f32[3, 2]) {
      %a: f32[3, 2, 2] = %x[i0, i1] * %x[i0, i2]
      %r: f32[3, 4] = %a[i0, i1 / 2, i1 % 2]
      %j: f32[3, 6] = select(i1 < 2, %x[i0, i1], %r[i0, i1 - 2])
      %k: f32[6, 6] = concat(%j, %j) axis 0
      %y: f32[18] = reshape(%j)
      return %k, %y })");
}

}  // namespace
}  // namespace onnxcc
