#include <gmock/gmock.h>

#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

using testing::HasSubstr;

Graph ToSigned(const Graph& graph) { return LowerQuantization(graph, DType::kI8); }
Graph ToUnsigned(const Graph& graph) { return LowerQuantization(graph, DType::kU8); }

// No float is left, no result moves by more than a step, and the type of storage changes nothing.
void ExpectInteger(std::string_view before) {
  SCOPED_TRACE(before);
  const Graph lowered = RunCheckedPass(ToSigned, before, {.steps = 1});
  ExpectSameResults(lowered, ToUnsigned(Parse(before)));
  for (const auto& node : lowered.nodes) {
    for (const Expr& e : Subexpressions(ExpressionsOf(*node))) EXPECT_FALSE(IsFloat(e.dtype())) << e;
  }
}

TEST(Quantize, LayerTakesTheNormalForm) {
  ExpectPass(ToSigned, R"(
    graph (%x: i8[9]) {
      %w: u8[2, 2] = constant {1, 255, 130, 7}
      %s: f32[2] = constant {0.125, 0.25}
      %b: f32[2] = constant {1.0, -2.0}
      %y: i8[2, 9] = reduce sum [2]
          select(i1 + i2 < 9, dequantize(%x[i1 + i2], 0.5, i8(3)), 0.0) * dequantize(%w[i0, i2], %s[i0], u8(128))
          then quantize(max(0.0, acc + %b[i0]), 16.0, i8(-5))
      return %y
    })",
             R"(
    graph (%x: i8[9]) {
      %w: i8[2, 2] = constant {-127, 127, 2, -121}
      %b: i32[2] = constant {16, -16}
      %m: i32[2] = constant {536870912, 1073741824}
      %y: i8[2, 9] = reduce sum [2] select(i1 + i2 < 9, i32(%x[i1 + i2]) - 3, i32(0)) * i32(%w[i0, i2])
          then i8(min(127, max(-5, shift_right(mul_high(acc + %b[i0], %m[i0]) + -144, 5))))
      return %y
    })",
             {.steps = 1});
}

TEST(Quantize, ChannelsShareTheSumForAWeightZeroPoint) {
  ExpectPass(ToSigned, R"(
    graph (%x: u8[3, 2], %z: u8[]) {
      %w: u8[2, 2] = constant {0, 255, 130, 7}
      %y: i32[3, 2] = reduce sum [2] (i32(%x[i0, i2]) - i32(%z[])) * (i32(%w[i2, i1]) - 100)
      return %y
    })",
             R"(
    graph (%x: u8[3, 2], %z: u8[]) {
      %w: i8[2, 2] = constant {-128, 127, 2, -121}
      %t: i32[3, 1] = reduce sum [2] i32(%x[i0, i2]) - i32(%z[])
      %y: i32[3, 2] = reduce sum [2] (i32(%x[i0, i2]) - i32(%z[])) * i32(%w[i2, i1]) then acc - -28 * %t[i0, 0]
      return %y
    })");
}

TEST(Quantize, EqualParametersCancel) {
  ExpectPass(ToSigned, R"(
    graph (%x: i8[8]) {
      %p: i8[4] = reduce max [2] dequantize(%x[i0 * 2 + i1], 0.3, i8(7)) then quantize(acc, 0.3, i8(7))
      %y: i8[4] = quantize(dequantize(%p[i0], 0.3, i8(7)), 0.3, i8(7))
      return %y
    })",
             R"(
    graph (%x: i8[8]) {
      %p: i8[4] = reduce max [2] %x[i0 * 2 + i1]
      return %p
    })");
}

TEST(Quantize, StoresOnlyInnerTensorsInTheTargetsType) {
  ExpectPass(ToUnsigned, R"(
    graph (%x: f32[8]) {
      %q: i8[8] = quantize(%x[i0], 0.02, i8(-3))
      %p: i8[8] = reduce max [2] select(i0 + i1 < 8, %q[i0 + i1], i8(-128))
      %r: i8[2, 4] = reshape(%p)
      %y: f32[2, 5] = select(i1 < 4, dequantize(%r[i0, i1], 0.02, i8(-3)), 1.0)
      return %y
    })",
             R"(
    graph (%x: f32[8]) {
      %q: u8[8] = quantize(%x[i0], 0.02, u8(125))
      %p: u8[8] = reduce max [2] %q[i0 + i1]
      %r: u8[2, 4] = reshape(%p)
      %y: f32[2, 5] = select(i1 < 4, dequantize(%r[i0, i1], 0.02, u8(125)), 1.0)
      return %y
    })");
}

TEST(Quantize, StoresThoseOfARegionInTheTargetsTypeToo) {
  const Graph graph = RunCheckedPass(ToUnsigned, R"(
    graph (%x: f32[8]) {
      %o: f32[8] = loop(%x) for k < 2 do (%p: f32[8]) {
        %q: i8[8] = quantize(%p[i0], 0.02, i8(-3))
        %m: i8[8] = reduce max [2] select(i0 + i1 < 8, %q[i0 + i1], i8(-128))
        %y: f32[8] = dequantize(%m[i0], 0.02, i8(-3))
        return %y
      }
      return %o
    })");
  EXPECT_EQ(Print(graph).find("i8["), std::string::npos);
  EXPECT_NE(Print(graph).find("u8["), std::string::npos);
}

TEST(Quantize, ReadsZeroOutsideATensorWhoseTypeChanged) {
  RunCheckedPass(ToUnsigned, R"(
    graph (%x: f32[8]) {
      %q: i8[8] = quantize(%x[i0], 0.02, i8(-3))
      %y: i8[12] = %q[i0 - 2]
      return %y
    })");
}

TEST(Quantize, UnaryLayersBecomeOneTable) {
  const char* const text = R"(
    graph (%x: i8[500]) {
      %t: u8[500] = quantize(tanh(dequantize(%x[i0], 0.03, i8(4))), 0.008, u8(128))
      %y: i8[500] = quantize(dequantize(%t[i0], 0.008, u8(128)) * dequantize(%x[i0], 0.03, i8(4)), 0.02, i8(-99))
      return %y
    })";
  ExpectInteger(text);
  EXPECT_EQ(RunCheckedPass(ToSigned, text).nodes.size(), 3);
}

// Starts from `$0 = first`, applies `$next = $last op $last` forty times, and ends in `last`.
std::string FortyRounds(std::string_view first, std::string_view op, std::string_view last) {
  std::string text = Cat("let $0 = ", first);
  for (int k = 0; k < 40; ++k) text += Cat(", $", k + 1, " = $", k, " ", op, " $", k);
  return Cat(text, " in ", last);
}

TEST(Quantize, SharedPartsAreNotWalkedAsATree) {
  ExpectInteger(Cat("graph (%x: i8[500]) { %y: i8[500] = ",
                    FortyRounds("dequantize(%x[i0], 1e-12, i8(4))", "+", "quantize($40, 1.5, i8(0))"),
                    " return %y }"));
  RunCheckedPass(ToSigned,
                 Cat("graph (%x: i8[50, 2]) { %y: f32[50] = reduce sum [2] ",
                     FortyRounds("dequantize(%x[i0, i1], 0.01, i8(0))", "*", "$40"), " return %y }"));
}

TEST(Quantize, NoTableStandsForAFunctionOfTwoBytes) {
  RunCheckedPass(ToUnsigned, R"(
    graph (%a: i8[1], %b: i8[1]) {
      %y: i8[1] = quantize(exp(dequantize(%b[0] * %a[0], 0.02, i8(0))), 0.05, i8(-128))
      return %y
    })");
}

TEST(Quantize, ElementwiseOperatorsStayInteger) {
  for (const char* formula : {"$a + $b", "$a - $b * 3.0 + 0.7", "$a * $b", "min(2.0, max(0.0, $a + $b))",
                              "max($a, $b)", "$a / 3.0", "select(i0 < 100, $a, 0.5)"}) {
    const std::string text = Cat(R"(graph (%a: i8[400], %b: u8[400]) { %y: i8[400] =
        let $a = dequantize(%a[i0], 0.031, i8(-9)), $b = dequantize(%b[i0], 0.017, u8(140)) in quantize()",
                                 formula, ", 0.043, i8(5)) return %y }");
    ExpectInteger(text);
  }
}

TEST(Quantize, IntegerSumIsRequantizedThroughACast) {
  ExpectInteger(R"(
    graph (%x: u8[50, 2]) {
      %w: i8[2, 2] = constant {-100, 25, 13, 7}
      %b: i32[2] = constant {-1000, 250}
      %y: i8[50, 2] = reduce sum [2] (i32(%x[i0, i2]) - 120) * i32(%w[i2, i1])
          then quantize(f32(acc + %b[i1]) * 0.001, 0.07, i8(3))
      return %y
    })");
}

TEST(Quantize, ConcatJoinsBytes) {
  ExpectInteger(R"(
    graph (%a: i8[100], %b: i8[200]) {
      %c: f32[100] = dequantize(%a[i0], 0.05, i8(1))
      %d: f32[200] = dequantize(%b[i0], 0.02, i8(-70))
      %j: f32[300] = concat(%c, %d) axis 0
      %y: i8[300] = quantize(%j[i0], 0.05, i8(1))
      return %y
    })");
}

TEST(Quantize, MaskOverAConcatStaysWithItsReader) {
  ExpectInteger(R"(
    graph (%a: i8[100], %b: i8[200]) {
      %c: f32[100] = dequantize(%a[i0], 0.05, i8(1))
      %d: f32[200] = dequantize(%b[i0], 0.02, i8(-70))
      %j: f32[300] = concat(%c, %d) axis 0
      %y: i8[300] = quantize(select(i0 < 50, %j[299 - i0], 0.0), 0.05, i8(1))
      return %y
    })");
}

TEST(Quantize, ChoiceBetweenFloatsStaysWithItsReader) {
  RunCheckedPass(ToSigned, R"(
    graph (%a: f32[8, 4], %c: bool[8]) {
      %s: f32[8] = reduce sum [4] %a[i0, i1]
      %y: i8[8] = quantize(select(%c[i0], %s[7 - i0], 0.0), 0.05, i8(1))
      return %y
    })");
}

TEST(Quantize, PaddingAndFloatPoolsBetweenLayersStayInteger) {
  const char* const text = R"(
    graph (%x: i8[40]) {
      %p: i8[42] = quantize(select(i0 < 40, dequantize(%x[i0], 0.1, i8(9)), 0.0), 0.1, i8(9))
      %m: f32[40] = reduce sum [3] dequantize(%p[i0 + i1], 0.1, i8(9)) then dequantize(quantize(acc, 0.2, i8(0)), 0.2, i8(0))
      %n: f32[20] = reduce max [2] %m[i0 * 2 + i1]
      %y: i8[] = reduce sum [20] %n[i0] then quantize(acc / 20.0, 0.3, i8(1))
      return %y
    })";
  ExpectInteger(text);
  EXPECT_THAT(Print(ToSigned(Parse(text))), HasSubstr("i32(%0[i0 + i1]) - 9, i32(0))"));
}

std::string SoftmaxText(int length, double scale, std::string_view row_of_sum = "i0") {
  return Cat("graph (%x: i8[4, ", length, "]) {\n",                                                    //
             "%m: f32[4] = reduce max [", length, "] dequantize(%x[i0, i1], ", scale, ", i8(2))\n",    //
             "%e: f32[4, ", length, "] = exp(dequantize(%x[i0, i1], ", scale, ", i8(2)) - %m[i0])\n",  //
             "%s: f32[4] = reduce sum [", length, "] %e[i0, i1] then 1.0 / acc\n",                     //
             "%y: i8[4, ", length, "] = quantize(%e[i0, i1] * %s[", row_of_sum, "], 0.00390625, i8(-128))\n",
             "return %y }");
}

TEST(Quantize, SoftmaxStaysInteger) {
  for (const int length : {2, 10, 1001}) {
    for (const double scale : {0.004, 0.11, 3.5}) ExpectInteger(SoftmaxText(length, scale));
  }
}

TEST(Quantize, WhatCannotBeProvedStaysFloat) {
  EXPECT_THAT(Print(RunCheckedPass(ToSigned, SoftmaxText(10, 0.1, "3 - i0"))), HasSubstr("exp("));
  ExpectUnchanged(ToSigned, R"(
    graph (%x: i8[40000], %w: i8[40000]) {
      %y: f32[] = reduce sum [40000] dequantize(%x[i0], 0.5, i8(-128)) * dequantize(%w[i0], 0.5, i8(127))
      return %y
    })");
  ExpectUnchanged(ToSigned, R"(
    graph (%x: i8[4], %s: f32[2]) {
      %y: f32[] = reduce sum [4] dequantize(%x[i0], %s[i0 / 2], i8(0))
      return %y
    })");
}

// A one-dimensional convolution with every parameter drawn.
class RandomLayer {
 public:
  explicit RandomLayer(unsigned seed) : random_(seed) {}

  std::string Text() {
    const int channels = Between(2, 9);
    const bool depthwise = Between(0, 3) == 0;
    const int depth = depthwise ? 1 : Between(1, 7);
    const int taps = Between(depth == 1 ? 2 : 1, 4);
    const DType x = ByteType();
    const DType w = ByteType();
    const DType y = ByteType();
    const std::string at = Cat("i1 * ", Between(1, 2), " + i3 * ", Between(1, 2), " - ", Between(0, 2));
    const int spread = 1 << Between(0, 7);  // Small weights need a large multiplier.
    const int64_t middle = RangeOf(w).min + 128;
    const std::string activation = std::vector<std::string>{"$v", "max(0.0, $v)", "min(6.0, max(0.0, $v))",
                                                            "select($v < 0.0, $v * 0.1, $v)"}[Between(0, 3)];
    return Cat("graph (%x: ", x, "[9, 30]) {\n",  //
               "%w: ", w, "[", channels, ", ", depth, ", ", taps, "] = constant ",
               List(channels * depth * taps, [&] { return middle + Between(-spread, spread - 1); }),
               "%s: f32[", channels, "] = constant ",
               List(channels, [&] { return Cat(Between(1, 99), "e-", Between(0, 5) == 0 ? 9 : 4); }),
               "%b: f32[", channels, "] = constant ",
               List(channels, [&] { return Cat(Between(-999, 999), "e-", Between(1, 4)); }), "%y: ", y, "[",
               channels, ", 20] = reduce sum [", depth, ", ", taps, "] select(0 <= ", at, " & ", at,
               " < 30, dequantize(%x[", depthwise ? "i0" : "i2", ", ", at, "], 0.05, ", ZeroPoint(x),
               "), 0.0) * dequantize(%w[i0, i2, i3], %s[i0], ", w, "(",
               middle + Between(0, 1) * Between(-9, 9), ")) then let $v = acc + %b[i0] in quantize(",
               activation, ", ", spread * Between(1, 30), "e-4, ", ZeroPoint(y), ")\nreturn %y }");
  }

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  DType ByteType() { return Between(0, 1) == 0 ? DType::kI8 : DType::kU8; }
  std::string ZeroPoint(DType type) { return Cat(type, "(", RangeOf(type).min + Between(0, 255), ")"); }
  template <typename Element>
  std::string List(int size, Element element) {
    return Cat("{", Join(Iota(0, size), ", ", [&](int64_t) { return element(); }), "}\n");
  }

  std::mt19937 random_;
};

TEST(Quantize, RandomLayersAreWithinOneStep) {
  for (unsigned seed = 0; seed < 200; ++seed) ExpectInteger(RandomLayer(seed).Text());
}

}  // namespace
}  // namespace onnxcc
