#include "ir/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "ir/builder.h"
#include "ir/verify.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kEveryKind = R"(size N in [1, 64]
graph (%0: f32[N, 4], %1: bool[]) {
  %2: f32[4] = constant {1.0, 0.1, -0.0, inf}
  %3: f32[N, 4] = max(0.0, %0[i0, i1] * %2[i1]) from Mul "a\n\"b", "tensor"
  %4: f32[N] = reduce sum [4] %3[i0, i1] then acc * 0.25
  %5: f32[N * 4] = reshape(%3)
  %6: f32[N, 8] = concat(%3, %0) axis 1
  %7: f32[4] = update(%2) over [3] at [i0 + 1] put state[i0] - 1.0 when %1[]
  %8: i64[] = let $0 = i64(tanh(%7[0] + %7[1])) in $0 * ($0 - 1)
  size(%8) as n in [0, 9]
  %9: f32[4] = check(%7, %1) else index
  %10: f32[4] = if(%1, %9) (%11: f32[4]) {
    return %11
  } else (%12: f32[4]) {
    %13: f32[4] = -%12[i0 - 1]
    return %13
  }
  %14: f32[4] = loop(%10) for k < n do (%15: f32[4]) {
    %16: f32[4] = select(%15[k] < 0.0, f32(nan), f32(k))
    return %16
  }
  %17: f32[4], %18: u8[] = call(%14) "filter" scratch 64
  %19: i32[2, 5] = i32(i0 + i1)
  %20: i32[2, 3, 2] = sort(%19)
  return %4, %17, %20
}
)";

TEST(Text, ReadsBackEveryKindOfNode) { EXPECT_EQ(Print(Parse(kEveryKind)), kEveryKind); }

TEST(Text, KeepsEveryBitOfAConstant) {
  std::mt19937 random(1);
  for (int code = 1; code < 32; ++code) {
    const std::optional<DType> type = DTypeFromOnnx(code);
    if (!type) continue;
    std::string raw(ByteSize(*type, 500), '\0');
    for (char& byte : raw) byte = static_cast<char>(random() % (type == DType::kBool ? 2 : 256));
    const Tensor tensor = Tensor::FromRaw(*type, {500}, raw);
    const GraphBuilder builder;
    const Graph graph = builder.Finish({Constant(tensor)});
    EXPECT_THAT(Print(graph), HasSubstr("{...}"));
    EXPECT_EQ(*ConstantOf(Parse(Print(graph, {.most_elements = INT64_MAX})).results[0]), tensor) << *type;
  }
}

TEST(Text, GivesSymbolsDistinctLegalNames) {
  const GraphBuilder builder;
  Shape shape;
  for (const char* name : {"n", "n", "i0", "2 words", "", "loop"}) shape.push_back(Symbol(name, {1, 2}));
  const std::string text = Print(builder.Finish({Parameter({DType::kF32, shape})}));
  EXPECT_THAT(text, HasSubstr("[n, n_1, _i0, _2_words, _, _loop]"));
  EXPECT_EQ(Print(Parse(text)), text);
}

TEST(Text, RefusesDamagedTextAsInvalid) {
  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text(kEveryKind);
    const size_t at = random() % text.size();
    const size_t erased = random() % 6;
    text.replace(at, erased, kEveryKind.substr(random() % text.size(), round % 4));
    try {
      Parse(text);
    } catch (const Error& error) {
      ASSERT_EQ(error.fault(), Fault::kInvalid) << text;
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_THAT([] { Parse("graph () {\n %a: f32[] = " + std::string(100'000, '(')); },
              ThrowsMessage<Error>(HasSubstr("line 2: the expression is nested too deeply")));
}

TEST(Verify, RefusesNodesOfTheWrongType) {
  const std::pair<const char*, const char*> cases[] = {
      {"%y: i32[4] = %x[i0]", "has the type f32, not i32"},
      {"%y: f32[5] = reshape(%x)", "changes the size"},
      {"%y: f32[7] = concat(%x, %x) axis 0", "add up to 8"},
      {"%y: f32[8] = concat(%x, %x) axis 1", "no axis 1"},
      {"%y: f32[4] = update(%x) over [] at [0, 0] put 1", "writes at 2 indices"},
      {"%y: f32[4] = check(%x, %x) else shape", "not a scalar of type bool"},
      {"%y: f32[4] = loop(%x) for k < 2 do (%p: f32[3]) { return %p }", "parameters of a region"},
      {"%y: f32[4] = loop(%x) for k < 2 do (%p: f32[4]) { return }", "results of a region"},
      {"%z: f32[4] = loop(%x) for k < 2 do (%p: f32[4]) { return %p }  %y: f32[] = %z[k]",
       "k is not defined"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT([&] { Parse(Cat("graph (%x: f32[4]) {", item.first, " return %y }")); },
                ThrowsMessage<Error>(HasSubstr(item.second)));
  }
}

void ExpectInvalid(const Graph& graph, const char* message) {
  EXPECT_THAT([&] { Verify(graph); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Verify, RefusesFormulasThatReachOutside) {
  const GraphBuilder builder;
  const auto computing = [&](const Expr& e) { return builder.Finish({Compute({4}, ComputeOp{e})}); };
  ExpectInvalid(computing(Axis(1, 4)), "no axis i1");
  ExpectInvalid(computing(Axis(0, 3)), "does not have the extent 4");
  ExpectInvalid(computing(Accumulator(DType::kF32)), "no accumulator");
  ExpectInvalid(computing(State(DType::kF32, {0})), "no state");
}

TEST(Verify, RefusesUsesBeforeOrOutsideADefinition) {
  Graph swapped = Parse("graph (%x: f32[]) { %a: f32[] = -%x[]  %b: f32[] = exp(%a[])  return %b }");
  std::swap(swapped.nodes[1], swapped.nodes[2]);
  ExpectInvalid(swapped, "not defined earlier");

  Graph early = Parse("graph (%x: i64[]) { size(%x) as n in [0, 4]  %a: f32[n] = 0  return %a }");
  std::swap(early.nodes[1], early.nodes[2]);
  ExpectInvalid(early, "n is not defined");

  const GraphBuilder builder;
  const Value outer = Parameter({DType::kBool, {}});
  const Graph open{.results = {outer}};
  ExpectInvalid(builder.Finish(AddNode(IfOp{open, open}, {outer}, {TypeOf(outer)}).values()),
                "in its region");
}

}  // namespace
}  // namespace onnxcc
