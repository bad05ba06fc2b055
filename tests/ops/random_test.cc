#include <gtest/gtest.h>

#include "ir/evaluate.h"
#include "ops/algebra.h"
#include "tests/ops/onnx_testing.h"

namespace onnxcc {
namespace {

constexpr int64_t kCount = 10000;

double Average(Value x) {
  return TryEvaluate(Mean(Cast(DType::kF64, x), Iota(0, x.rank()), kDropDims))->Double(0);
}

Value Uniform(double seed) {
  return Onnx("RandomUniform", {}, {{"shape", Ints{kCount}}, {"low", -1.0}, {"seed", seed}});
}

// The bounds are about four standard errors.
TEST(RandomTest, UniformNumbersAreUncorrelated) {
  const GraphBuilder builder;
  const Value x = Uniform(1);
  EXPECT_NEAR(Average(x), 0, 0.024);
  EXPECT_NEAR(Average(x * x), 1.0 / 3, 0.012);
  EXPECT_NEAR(Average(x * Slice(x, 0, 1, kCount)), 0, 0.014);
  EXPECT_NEAR(Average(x * Uniform(2)), 0, 0.014);
  EXPECT_EQ(TryEvaluate(x), TryEvaluate(Uniform(1)));
}

TEST(RandomTest, NormalNumbersHaveTheirMoments) {
  const GraphBuilder builder;
  const Value x =
      (Onnx("RandomNormalLike", {Full({kCount}, 0.0)}, {{"mean", 3.0}, {"scale", 2.0}}) + -3.0) / 2.0;
  EXPECT_NEAR(Average(x), 0, 0.04);
  EXPECT_NEAR(Average(x * x), 1, 0.06);
  EXPECT_NEAR(Average(x * x * x * x), 3, 0.4);
}

TEST(RandomTest, EventsHaveTheirProbabilities) {
  const GraphBuilder builder;
  EXPECT_NEAR(Average(Onnx("Bernoulli", {Full({kCount}, 0.2)})), 0.2, 0.016);
  const Value kept = Onnx("Dropout", {Full({kCount}, 1.0), ScalarOf(0.75), ScalarOf(Bool(true))});
  EXPECT_NEAR(Average(kept), 1, 0.07);
  EXPECT_NEAR(Average(Cast(DType::kBool, kept)), 0.25, 0.018);

  const Floats shares = {0.1, 0, 0.6, 0.3};
  const Value logits = Map(Constant(Tensor::FromDoubles(DType::kF32, {1, 4}, shares)), Log);
  const Value drawn = Onnx("Multinomial", {logits}, {{"sample_size", kCount}});
  for (int k = 0; k < 4; ++k) {
    EXPECT_NEAR(Average(Map(drawn, [&](const Expr& e) { return Eq(e, k); })), shares[k], shares[k] * 0.12);
  }
}

}  // namespace
}  // namespace onnxcc
