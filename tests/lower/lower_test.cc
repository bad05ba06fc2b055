#include "lower/lower.h"

#include <gtest/gtest.h>

#include <string_view>

#include "lower/print.h"
#include "lower/statements.h"
#include "lower/verify.h"
#include "support/error.h"
#include "support/text.h"
#include "tests/lower/lower_testing.h"

namespace onnxcc {
namespace {

int CallsOf(const Program& program, std::string_view function) {
  int count = 0;
  for (const Kernel& kernel : program.kernels) {
    for (const Expr& e : Subexpressions(OperandsOf(kernel.body)))
      count += e.Is(Op::kRuntime) && e.name() == function;
  }
  return count;
}

constexpr std::string_view kExponentials = "graph (%x: f32[64]) { %y: f32[64] = exp(%x[i0])  return %y }";

TEST(Lower, AMapIsALoopOverVectors) {
  EXPECT_EQ(PrintProgram(Lowered(kExponentials, "x86-avx2")), R"(kernel 0 (out, x0) {
  for i101 < 8 {
    f32x8_store(&out[i101 * 8], f32x8_exp(f32x8_load(&x0[i101 * 8])))
  }
}
run {
  kernel 0 (&buffer1[0], &buffer0[0])
}
)");
}

TEST(Lower, TheVerifierFindsWhatWouldNotBuild) {
  const std::function<void(Program&)> damages[] = {
      [](Program& p) { p.kernels[0].body = Statements(p.kernels[0].body[0].body); },
      [](Program& p) { p.kernels[0].written.clear(); },
      [](Program& p) { p.body[0].operands.pop_back(); },
      [](Program& p) {
        p.body.push_back({Statement::kDo, {Runtime("launch", DType::kBool, 1, {})}});
      },
  };
  for (const auto& damage : damages) {
    Program program = Lowered(kExponentials);
    damage(program);
    EXPECT_THROW(VerifyProgram(program), Error);
  }
}

TEST(Lower, EqualKernelsShareAFunction) {
  const Program program = Lowered(R"(
    graph (%x: f32[8], %z: f32[8]) { %a: f32[8] = exp(%x[i0])  %b: f32[8] = exp(%z[i0])  return %a, %b })");
  EXPECT_EQ(program.steps.size(), 2);
  EXPECT_EQ(program.kernels.size(), 1);
}

TEST(Lower, EqualKernelsOfBytesShareAFunctionToo) {
  const Program program = Lowered(R"(
    graph (%x: u8[64], %z: u8[64]) {
      %a: f32[64] = f32(%x[i0])
      %b: f32[64] = f32(%z[i0])
      return %a, %b
    })",
                                  "x86-avx2");
  EXPECT_EQ(program.kernels.size(), 1);
}

TEST(Lower, TheCasesOfAnOuterAxisShareTheirLoads) {
  const Program program = Lowered(R"(
    graph (%x: f32[2, 64]) {
      %y: f32[2, 64] = select(i0 == 0, %x[0, i1] + %x[1, i1], %x[0, i1] - %x[1, i1])
      return %y
    })",
                                  "x86-avx2");
  EXPECT_EQ(CallsOf(program, "f32x8_load"), 2);
  EXPECT_EQ(CallsOf(program, "f32x8_store"), 2);
  EXPECT_EQ(CallsOf(program, "f32x8_select"), 0);
}

// The innermost loops of the kernels that test nothing, and those that do.
std::pair<int, int> InnerLoopsWithoutAndWithTests(const Program& program) {
  std::pair<int, int> counts;
  ForEachStatement(program.kernels.at(0).body, [&](const Statement& loop) {
    if (loop.kind != Statement::kFor && loop.kind != Statement::kSpan) return;
    bool nested = false;
    bool tests = false;
    ForEachStatement(loop.body, [&](const Statement& inner) {
      nested |= inner.kind == Statement::kFor || inner.kind == Statement::kSpan;
      tests |= inner.kind == Statement::kIf ||
               std::ranges::any_of(inner.operands, [](const Expr& e) { return e.Contains(Op::kGuarded); });
    });
    if (!nested) ++(tests ? counts.second : counts.first);
  });
  return counts;
}

TEST(Lower, TheInteriorOfABoundedAxisTestsNoPadding) {
  const Program program =
      Lowered("size N in [1, 500]  graph (%x: f32[N]) { %y: f32[N] = %x[i0 - 1] + %x[i0 + 1]  return %y }");
  EXPECT_EQ(InnerLoopsWithoutAndWithTests(program), std::pair(1, 1));
}

// A letter for each statement that loads (L), stores (S) or does neither and is no loop or pointer (.).
std::string OrderOf(const Program& program) {
  std::string order;
  ForEachStatement(program.kernels.at(0).body, [&](const Statement& statement) {
    if (HasBody(statement) || IsPointer(statement.operands[0])) return;
    const bool stores = statement.operands[0].Is(Op::kElement);
    order += stores ? 'S' : statement.operands.back().Contains(Op::kElement) ? 'L' : '.';
  });
  return order;
}

TEST(Lower, LoadsGoInRunsWhereThatMakesThemFaster) {
  constexpr std::string_view kWiden = "graph (%x: u8[4]) { %y: i16[4] = i16(%x[i0])  return %y }";
  EXPECT_EQ(OrderOf(Lowered(kWiden, "cortex-m4")), "LLLLSSSS");
  EXPECT_EQ(OrderOf(Lowered(kWiden, "cortex-m0")), "SSSS");
}

TEST(Lower, SaysWhyAMapIsScalar) {
  const Program program =
      Lowered("graph (%x: f32[64]) { %y: f32[64] = sinh(%x[i0])  return %y }", "x86-avx2");
  EXPECT_EQ(program.steps.at(0).remarks, Strings{"scalar: vectors lack sinh of f32"});
}

}  // namespace
}  // namespace onnxcc
