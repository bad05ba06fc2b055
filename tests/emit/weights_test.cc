#include "emit/weights.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace onnxcc {
namespace {

std::string Defined(const Tensor& tensor, std::string_view target = "generic") {
  std::string text;
  WriteWeights(text, "w", "SECTION", tensor, FindTarget(target));
  return text;
}

TEST(Weights, AFewAreWrittenAsNumbers) {
  EXPECT_EQ(Defined(Tensor::FromDoubles(DType::kF32, {2}, {0.5, -1})),
            "static const union { float values[2]; } w SECTION = {{\n  0.5f, -1.0f,\n}};\n");
}

TEST(Weights, AnInfinityTurnsThemAllIntoBits) {
  EXPECT_EQ(
      Defined(Tensor::FromDoubles(DType::kF32, {2}, {0, -INFINITY})),
      "static const union { uint32_t bits[2]; float values[2]; } w SECTION = {{\n  0u, 4286578688u,\n}};\n");
}

TEST(Weights, AnEscapeIsPaddedOnlyBeforeADigit) {
  EXPECT_EQ(Defined(Tensor::FromRaw(DType::kU4, {10},
                                    "\1"
                                    "7\1"
                                    "8?")),
            R"(static const union { struct { char rest[5]; } text; uint8_t values[5]; } w SECTION = {{
  "\0017\18\77",
}};
)");
}

TEST(Weights, ManyAreStringsWhereTheByteOrderIsKnown) {
  const Tensor large(DType::kF32, {2048});
  EXPECT_THAT(Defined(large, "cortex-m4"), testing::HasSubstr("char rows[2][4032]; char rest[128];"));
  EXPECT_TRUE(DependsOnByteOrder(large, FindTarget("cortex-m4")));
  EXPECT_THAT(Defined(large, "generic"), testing::HasSubstr("uint32_t bits[2048];"));
  EXPECT_FALSE(DependsOnByteOrder(large, FindTarget("generic")));
}

}  // namespace
}  // namespace onnxcc
