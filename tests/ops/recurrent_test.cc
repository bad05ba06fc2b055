#include <gtest/gtest.h>

#include "ir/evaluate.h"
#include "ops/algebra.h"
#include "tests/ops/onnx_testing.h"

namespace onnxcc {
namespace {

Value Waves(const Shape& shape) {
  return Compute(shape,
                 [&](const Indices& i) { return Unary(Op::kSin, Cast(DType::kF32, Flatten(i, shape))); });
}

// ONNX Runtime, the oracle of the other tests, has no batch-first layout.
TEST(RecurrentTest, BatchFirstLayoutOnlyMovesAxes) {
  for (const int steps : {1, 4}) {
    const GraphBuilder builder;
    const Value x = Waves({steps, 3, 2});
    const Value state = Waves({2, 3, 5});
    const Value lengths = Constant(Tensor::FromInts(DType::kI32, {3}, {steps, 1, steps / 2}));
    const auto lstm = [&](int layout, const Ints& order) {
      const Value initial = Transpose(state, order);
      return Onnx("LSTM",
                  {Transpose(x, order), Waves({2, 20, 2}), Waves({2, 20, 5}), {}, lengths, initial, initial},
                  {{"direction", "bidirectional"}, {"layout", layout}});
    };
    EXPECT_EQ(TryEvaluate(lstm(1, {1, 0, 2})).value(),
              TryEvaluate(Transpose(lstm(0, {0, 1, 2}), {2, 0, 1, 3})).value());
  }
}

}  // namespace
}  // namespace onnxcc
