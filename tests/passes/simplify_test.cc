#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Fold, EvaluatesConstantsAndDropsDeadNodes) {
  ExpectPass(
      FoldConstants, R"(
    graph (%x: f32[2]) {
      %w: f32[2] = constant {1.0, 4.0}
      %r: f32[2] = sqrt(%w[i0])
      %dead: f32[2] = exp(%x[i0])
      %y: f32[2] = %x[i0] * %r[i0]
      return %y
    })",
      "graph (%x: f32[2]) { %r: f32[2] = constant {1.0, 2.0}  %y: f32[2] = %x[i0] * %r[i0]  return %y }");
}

TEST(Fold, LeavesABroadcastAsAFormula) {
  ExpectUnchanged(FoldConstants,
                  "graph () { %w: f32[2] = constant {1.0, 4.0}  %y: f32[1000, 2] = %w[i1]  return %y }");
}

TEST(Fold, ReachesIntoNestedRegions) {
  const auto with = [](std::string_view roots) {
    return Cat(R"(graph (%c: bool[], %x: f32[2]) {
      %y: f32[2] = if(%c, %x) (%p: f32[2]) {
        %l: f32[2] = loop(%p) for k < 3 do (%q: f32[2]) {)",
               roots, R"(
          %n: f32[2] = %q[i0] * %r[i0]
          return %n
        }
        return %l
      } else (%p: f32[2]) { return %p }
      return %y })");
  };
  ExpectPass(FoldConstants, with("%w: f32[2] = constant {1.0, 4.0}  %r: f32[2] = sqrt(%w[i0])"),
             with("%r: f32[2] = constant {1.0, 2.0}"));
}

TEST(Common, MergesEqualWeightsAndThenTheirReaders) {
  ExpectPass(
      EliminateCommonNodes, R"(
    graph (%x: f32[2]) {
      %v: f32[2] = constant {1.0, 4.0}
      %w: f32[2] = constant {1.0, 4.0}
      %a: f32[2] = %x[i0] * %v[i0]
      %b: f32[2] = %x[i0] * %w[i0]
      return %a, %b
    })",
      "graph (%x: f32[2]) { %v: f32[2] = constant {1.0, 4.0}  %a: f32[2] = %x[i0] * %v[i0]  return %a, %a }");
}

TEST(Common, TellsTheZerosAndTheReducersApart) {
  ExpectUnchanged(EliminateCommonNodes, R"(
    graph (%x: f32[2]) {
      %v: f32[] = constant {0.0}
      %w: f32[] = constant {-0.0}
      %a: f32[] = reduce max [2] %x[i0]
      %b: f32[] = reduce min [2] %x[i0]
      return %v, %w, %a, %b
    })");
}

TEST(Regions, TakeTheBranchOfAConstantCondition) {
  ExpectPass(SimplifyRegions, R"(
    graph (%x: f32[2]) {
      %c: bool[] = constant {false}
      %y: f32[2] = if(%c, %x) (%p: f32[2]) { return %p } else (%p: f32[2]) { %e: f32[2] = exp(%p[i0])  return %e }
      return %y
    })",
             "graph (%x: f32[2]) { %y: f32[2] = exp(%x[i0])  return %y }");
}

TEST(Regions, LoseUnusedResultsAndTheirCaptures) {
  ExpectPass(SimplifyRegions, R"(
    graph (%c: bool[], %x: f32[2], %z: f32[2]) {
      %a: f32[2], %b: f32[2] = if(%c, %x, %z) (%p: f32[2], %q: f32[2]) { %e: f32[2] = exp(%p[i0])  return %e, %q }
                               else (%p: f32[2], %q: f32[2]) { return %p, %q }
      return %a
    })",
             R"(
    graph (%c: bool[], %x: f32[2], %z: f32[2]) {
      %a: f32[2] = if(%c, %x) (%p: f32[2]) { %e: f32[2] = exp(%p[i0])  return %e } else (%p: f32[2]) { return %p }
      return %a
    })");
}

TEST(Regions, KeepTheStateThatANeededOneReads) {
  const Graph graph = RunCheckedPass(SimplifyRegions, R"(
    graph (%x: f32[]) {
      %a: f32[], %b: f32[], %c: f32[] = loop(%x, %x, %x) for k < 3 do (%p: f32[], %q: f32[], %r: f32[]) {
        %s: f32[] = %p[] + %q[]
        %t: f32[] = %q[] * 2.0
        %u: f32[] = exp(%r[])
        return %s, %t, %u
      }
      return %a
    })");
  EXPECT_EQ(graph.results[0].node->types.size(), 2);
}

}  // namespace
}  // namespace onnxcc
