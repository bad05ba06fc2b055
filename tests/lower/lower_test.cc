#include "lower/lower.h"

#include <gtest/gtest.h>

#include <string_view>

#include "ir/text.h"
#include "lower/arena.h"
#include "support/text.h"

namespace onnxcc {
namespace {

Program Planned(std::string_view text, std::string_view target = "generic") {
  Program program = Lower(Parse(text), FindTarget(target), {});
  PlanMemory(program, FindTarget(target), {});
  return program;
}

int CallsOf(const Program& program, std::string_view function) {
  int count = 0;
  for (const Kernel& kernel : program.kernels) {
    Exprs roots;
    ForEachStatement(kernel.body, [&](const Statement& s) {
      roots.insert(roots.end(), s.operands.begin(), s.operands.end());
    });
    for (const Expr& e : Subexpressions(roots)) count += e.Is(Op::kRuntime) && e.name() == function;
  }
  return count;
}

TEST(Lower, ReshapesAndConcatsMoveNothing) {
  const Program program = Planned(R"(
    graph (%x: f32[4, 8]) {
      %a: f32[4, 8] = exp(%x[i0, i1])
      %b: f32[4, 8] = tanh(%x[i0, i1])
      %j: f32[4, 16] = concat(%a, %b) axis 1
      %y: f32[64] = reshape(%j)
      return %y
    })");
  EXPECT_EQ(program.steps.size(), 2);
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST(Lower, AMapWritesOverItsInputUnlessItReordersIt) {
  const auto arena = [](std::string_view element) {
    return Planned(Cat("graph (%x: f32[16, 16]) { %a: f32[16, 16] = exp(%x[i0, i1])  %b: f32[16, 16] = tanh(",
                       element, ")  %y: f32[] = reduce sum [16, 16] %b[i0, i1]  return %y }"))
        .arena_bytes;
  };
  EXPECT_EQ(arena("%a[i0, i1]"), 1024);
  EXPECT_EQ(arena("%a[i1, i0]"), 2048);
}

TEST(Lower, EqualKernelsShareAFunction) {
  const Program program = Planned(R"(
    graph (%x: f32[8], %z: f32[8]) { %a: f32[8] = exp(%x[i0])  %b: f32[8] = exp(%z[i0])  return %a, %b })");
  EXPECT_EQ(program.steps.size(), 2);
  EXPECT_EQ(program.kernels.size(), 1);
}

TEST(Lower, TheCasesOfAnOuterAxisShareTheirLoads) {
  const Program program = Planned(R"(
    graph (%x: f32[2, 64]) {
      %y: f32[2, 64] = select(i0 == 0, %x[0, i1] + %x[1, i1], %x[0, i1] - %x[1, i1])
      return %y
    })",
                                  "x86-avx2");
  EXPECT_EQ(CallsOf(program, "f32x8_load"), 2);
  EXPECT_EQ(CallsOf(program, "f32x8_store"), 2);
  EXPECT_EQ(CallsOf(program, "f32x8_select"), 0);
}

}  // namespace
}  // namespace onnxcc
