#include "passes/input_form.h"

#include <gtest/gtest.h>

#include "ir/builder.h"

namespace onnxcc {
namespace {

// So many numbers of 64 bits take more memory than constant folding may spend on one node.
constexpr int64_t kTooManyToFold = (int64_t{1} << 25) + 1;

TEST(InputForm, ALargeTensorGetsTheCallersForm) {
  const GraphBuilder builder;
  const Value x = Parameter({DType::kF32, {kTooManyToFold}});
  const Model model{.graph = builder.Finish({x}), .inputs = {{"x"}}, .outputs = {{"y"}}};
  const InputConversion conversion(model, {.name = "x", .type = DType::kU8, .mean = {100}, .deviation = {4}});
  Tensor seen(DType::kF32, {kTooManyToFold});
  seen.Set(kTooManyToFold - 1, FromDouble(2.5, DType::kF32));

  const InputConversion::Nearest passed = conversion.Passed(seen);
  EXPECT_TRUE(passed.is_exact);
  EXPECT_EQ(passed.tensor.Int(0), 100);
  EXPECT_EQ(passed.tensor.Int(kTooManyToFold - 1), 110);
}

}  // namespace
}  // namespace onnxcc
