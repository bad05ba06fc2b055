#include "ir/evaluate.h"

#include <gtest/gtest.h>

#include <set>

#include "ir/builder.h"
#include "ir/evaluate_hooks.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

Tensor I32s(const Ints& values) { return Tensor::FromInts(DType::kI32, {std::ssize(values)}, values); }

// Runs `body`, which makes %y from %x.
Ints RunBody(std::string_view body, const Ints& x) {
  const Graph graph = Parse(Cat("size n in [0, 1000] graph (%x: i32[n]) {", body, " return %y }"));
  return Evaluate(graph, {I32s(x)})[0].ToInts();
}

std::optional<RunError> ErrorOf(std::string_view body, const Ints& x) {
  try {
    RunBody(body, x);
  } catch (const RunFailure& failure) {
    return failure.code();
  }
  return std::nullopt;
}

TEST(Evaluate, LoadsZeroOutsideTheShape) {
  EXPECT_EQ(RunBody("%y: i32[n] = reduce sum [3] %x[i0 + i1 - 1] then acc * 10", {1, 2, 4}),
            (Ints{30, 70, 60}));
}

TEST(Evaluate, ReducesNothingToTheIdentity) {
  EXPECT_EQ(RunBody("%y: i32[] = reduce product [n] %x[i0]", {}), Ints{1});
  EXPECT_EQ(RunBody("%y: i32[] = reduce max [n] %x[i0]", {}), Ints{INT32_MIN});
}

TEST(Evaluate, AcceptsAResultThatIgnoresItsReduction) {
  EXPECT_EQ(RunBody("%y: i32[] = reduce sum [n] %x[i0] then acc * 0", {1, 2}), Ints{0});
}

TEST(Evaluate, CrossesTheEndOfARow) {
  const Ints x = Iota(0, 777);
  EXPECT_EQ(RunBody("%y: i32[n] = %x[n - 1 - i0]", x), Ints(x.rbegin(), x.rend()));
}

TEST(Evaluate, ConcatenatesAlongAnInnerAxis) {
  EXPECT_EQ(
      RunBody("%a: i32[n, 1] = reshape(%x)  %b: i32[n, 2] = -%x[i0]  %y: i32[n, 3] = concat(%a, %b) axis 1",
              {1, 2}),
      (Ints{1, -1, -1, 2, -2, -2}));
}

TEST(Evaluate, UpdatesInOrder) {
  EXPECT_EQ(RunBody("%y: i32[n] = update(%x) over [n] at [i0] put state[i0 - 1] + %x[i0]", {1, 2, 3}),
            (Ints{1, 3, 6}));
  EXPECT_EQ(RunBody("%y: i32[n] = update(%x) over [n] at [%x[i0]] put 7 when i0 > 0", {1, 99, 0}),
            (Ints{7, 99, 0}));
}

TEST(Evaluate, StopsOutsideASizeOrOnAFailedCheck) {
  constexpr std::string_view kSized = "%l: i64[] = i64(%x[0])  size(%l) as m in [0, 3]  %y: i64[m] = i0";
  EXPECT_EQ(RunBody(kSized, {2}), (Ints{0, 1}));
  EXPECT_EQ(ErrorOf(kSized, {4}), RunError::kSize);
  constexpr std::string_view kChecked = "%c: bool[] = %x[0] > 0  %y: i32[n] = check(%x, %c) else index";
  EXPECT_EQ(ErrorOf(kChecked, {1}), std::nullopt);
  EXPECT_EQ(ErrorOf(kChecked, {0}), RunError::kIndex);
}

TEST(Evaluate, EndsAConditionalLoopEarly) {
  constexpr std::string_view kSumUpToZero = R"(
    %go: bool[] = true
    %zero: i32[] = 0
    %c: bool[], %y: i32[] = while(%go, %zero, %x) for k < n do (%c: bool[], %s: i32[], %x: i32[n]) {
      %more: bool[] = %x[k] != 0
      %sum: i32[] = %s[] + %x[k]
      return %more, %sum
    })";
  EXPECT_EQ(RunBody(kSumUpToZero, {1, 2, 0, 4}), Ints{3});
  EXPECT_EQ(RunBody(kSumUpToZero, {1, 2, 4}), Ints{7});
}

TEST(Builder, ClosesNestedRegionsOverWhatTheyUse) {
  const GraphBuilder builder;
  const Value x = Parameter({DType::kI32, {3}});
  const Value ten = Constant(I32s({10, 20, 30}));
  const Values sum =
      Loop(3, {Compute({}, ComputeOp{Const(DType::kI32, 0)})}, [&](const Expr& k, const Values& s) {
        const auto add = [&](Value v) { return Values{Compute({}, ComputeOp{s[0](Indices{}) + v(k)})}; };
        return If(
            Compute({}, ComputeOp{x(k) > 0}), [&] { return add(x); }, [&] { return add(ten); });
      });
  const Graph graph = builder.Finish(sum);
  Verify(graph);
  EXPECT_EQ(Evaluate(graph, {I32s({1, -1, 2})})[0].ToInts(), Ints{23});
}

TEST(TryEvaluate, KnowsOnlyWhatFollowsFromConstants) {
  const GraphBuilder builder;
  const auto doubled = [](Value x) { return Compute({2}, [&](const Indices& i) { return x(i) * 2; }); };
  EXPECT_EQ(TryEvaluate(doubled(Constant(I32s({1, 2})))), I32s({2, 4}));
  EXPECT_EQ(TryEvaluate(doubled(Parameter({DType::kI32, {2}}))), std::nullopt);
}

TEST(Rewrite, NoNodeTakesTheAddressOfOneThatARegionDropped) {
  std::string loops = "graph (%x0: f32[4]) {";
  for (int k = 0; k < 20; ++k) {
    loops += Cat("%x", k + 1, ": f32[4] = loop(%x", k, ") for k", k,
                 " < 3 do (%p: f32[4]) { %q: f32[4] = exp(%p[i0]) return %q }\n");
  }
  std::set<const Node*> seen;
  Rewrite(Parse(loops + "return %x20 }"), [&](const Node& node, const Node& /*original*/) {
    EXPECT_TRUE(seen.insert(Constant(I32s({1})).node).second);
    return node.values();
  });
}

TEST(Rewrite, ReachesIntoRegionsAndDropsWhatDies) {
  const auto drop_reshapes = [](const Graph& graph) {
    return Rewrite(graph, [](const Node& node, const Node& /*original*/) {
      return node.As<ReshapeOp>() ? std::optional(node.inputs) : std::nullopt;
    });
  };
  ExpectPass(drop_reshapes, R"(size n in [1, 5] graph (%x: f32[n]) {
    %dead: f32[n] = exp(%x[i0])
    %y: f32[n] = loop(%x) for k < 3 do (%p: f32[n]) {
      %same: f32[n] = reshape(%p)
      %next: f32[n] = %same[i0] + f32(k)
      return %next
    }
    return %y
  })",
             R"(size n in [1, 5] graph (%x: f32[n]) {
    %y: f32[n] = loop(%x) for k < 3 do (%p: f32[n]) { %next: f32[n] = %p[i0] + f32(k)  return %next }
    return %y
  })");
}

// A filter that changes nothing keeps the evaluator to its plain loop over the terms.
TEST(Evaluate, MatrixProductsGiveTheBitsOfThePlainLoop) {
  const EvaluationHooks plain{
      .filter_for = [](const Node&, const Expr&) -> RowFilter { return [](auto, auto) {}; }};
  for (const char* product :
       {"%y: f32[3, 7, 21] = reduce sum [5, 3] %x[i0 * 5 + i3, i2 * 2 + i4 - 1] * %w[i0 * 7 + i1, i3 + i4]",
        "%y: f32[21, 15] = reduce sum [41] %w[i0, i2] * max(0.0, %x[i1, 40 - i2])",
        "%y: i32[15, 21] = reduce sum [41] i32(%x[i0, i2] * 9e4) * i32(%w[i1, i2] * 9e4)",
        "%y: f32[2] = reduce sum [15, 21, 41] %x[i1, i3] * %w[i2, i3 + i0]"}) {
    const Graph graph = Parse(Cat("graph (%x: f32[15, 41], %w: f32[21, 41]) {", product, " return %y }"));
    const std::vector<Tensor> inputs = SeededInputs(graph, 1);
    EXPECT_TRUE(Evaluate(graph, inputs) == Evaluate(graph, inputs, plain)) << product;
  }
}

}  // namespace
}  // namespace onnxcc
