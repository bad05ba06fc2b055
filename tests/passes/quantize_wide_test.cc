// The integer forms for 16 bits, on inputs that cover their whole range.
#include <gtest/gtest.h>

#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

// Each of the 65,536 values comes once in every so many elements, in a scattered order.
Tensor Scattered(Value parameter, int64_t stride) {
  Tensor tensor(parameter.dtype(), Capacities(parameter.shape()));
  for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, Convert(k * stride, DType::kI64, tensor.dtype()));
  return tensor;
}

void ExpectIntegerOnAllValues(const std::string& text, int64_t steps = 1) {
  SCOPED_TRACE(text);
  const Graph before = Parse(text);
  const Graph after = LowerQuantization(before, DType::kI8);
  for (const auto& node : after.nodes) {
    for (const Expr& e : Subexpressions(ExpressionsOf(*node))) ASSERT_FALSE(IsFloat(e.dtype())) << e;
  }
  std::vector<Tensor> inputs;
  for (const Value parameter : before.parameters)
    inputs.push_back(Scattered(parameter, 40503 + 2 * std::ssize(inputs)));
  ExpectSameElements(Evaluate(after, inputs)[0], Evaluate(before, inputs)[0], {.steps = steps});
}

TEST(QuantizeWide, ATableStaysWithinAStepOfItsFunction) {
  for (const char* function : {"tanh($x)", "1.0 / (1.0 + exp(-$x))", "1.0 / sqrt(abs($x))",
                               "$x * min(1.0, max(0.0, $x / 6.0 + 0.5))"}) {
    for (const auto& [type, output] :
         {std::pair("i16", "0.0001, i16(0)"), std::pair("u8", "0.01, u8(100)")}) {
      ExpectIntegerOnAllValues(Cat("graph (%x: i16[65536]) { %y: ", type,
                                   "[65536] = let $x = dequantize(%x[i0], 0.0004, i16(7)) in quantize(",
                                   function, ", ", output, ") return %y }"));
    }
  }
}

TEST(QuantizeWide, SumsAndProducts) {
  ExpectIntegerOnAllValues(R"(
    graph (%a: i16[65536], %b: i16[65536]) {
      %y: i16[65536] = let $a = dequantize(%a[i0], 0.001, i16(0)) in
          quantize($a * dequantize(%b[i0], 0.00003, i16(0)) - $a * 0.3, 0.0007, i16(0))
      return %y
    })");
}

TEST(QuantizeWide, ProductsOfTwoTensorsAreAddedInSixtyFourBits) {
  ExpectIntegerOnAllValues(R"(
    graph (%a: i16[256, 256], %b: i16[256, 256]) {
      %y: i16[256] = reduce sum [256] dequantize(%a[i0, i1], 0.001, i16(0)) * dequantize(%b[i0, i1], 0.001, i16(0))
          then quantize(acc, 2.0, i16(0))
      return %y
    })");
}

TEST(QuantizeWide, Softmax) {
  for (const char* scale : {"0.00002", "0.0005", "0.1"}) {
    const std::string x = Cat(", ", scale, ", i16(0))");
    ExpectIntegerOnAllValues(Cat(R"(
      graph (%x: i16[4096, 16]) {
        %m: f32[4096] = reduce max [16] dequantize(%x[i0, i1])",
                                 x, R"(
        %e: f32[4096, 16] = exp(dequantize(%x[i0, i1])",
                                 x, R"( - %m[i0])
        %s: f32[4096] = reduce sum [16] %e[i0, i1] then 1.0 / acc
        %y: i16[4096, 16] = quantize(%e[i0, i1] * %s[i0], 0.0000306, i16(0))
        return %y
      })"));
  }
}

TEST(QuantizeWide, ComparisonsAreExact) {
  for (const char* test : {"$x < 0.5", "$x <= 0.5", "0.5 < $x", "0.5 <= $x", "$x == 0.5", "$x < 1e9",
                           "$x < dequantize(%x[0], 0.25, i16(3))"}) {
    ExpectIntegerOnAllValues(
        Cat("graph (%x: i16[65536]) { %y: bool[65536] = let $x = dequantize(%x[i0], 0.25, i16(3)) in ", test,
            " return %y }"),
        0);
  }
}

}  // namespace
}  // namespace onnxcc
