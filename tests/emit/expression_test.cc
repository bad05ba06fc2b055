#include "emit/expression.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/error.h"

namespace onnxcc {
namespace {

std::string InC(const Expr& e) { return ExpressionWriter()(e); }

TEST(Expression, ParenthesesFollowPrecedence) {
  const Expr a = Local("a", DType::kF32);
  const Expr b = Local("b", DType::kF32);
  const Expr c = Local("c", DType::kF32);
  EXPECT_EQ(InC(a - b - c), "a - b - c");
  EXPECT_EQ(InC(a - (b - c)), "a - (b - c)");
  EXPECT_EQ(InC(-(a - b)), "-(a - b)");
}

TEST(Expression, FloatsAreComparedAndDividedByTheRuntime) {
  const Expr a = Local("a", DType::kF32);
  const Expr b = Local("b", DType::kF32);
  EXPECT_EQ(InC(a < b), "f32_lt(a, b)");
  EXPECT_EQ(InC(a / b), "f32_div(a, b)");
}

TEST(Expression, AnIntegerOperatorNeedsAProofThatItIsDefined) {
  const Expr any = Local("any", DType::kI32);
  const Expr small = Local("small", DType::kI32, 1, {1, 9});
  const Expr byte = Local("byte", DType::kI32, 1, {-128, 127});
  EXPECT_EQ(InC(byte - small), "byte - small");
  EXPECT_EQ(InC(any - small), "i32_sub(any, small)");
  EXPECT_EQ(InC(any / small), "any / small");
  EXPECT_EQ(InC(any / byte), "i32_div(any, byte)");
}

TEST(Expression, AFloatIsClampedBeforeItBecomesAnInteger) {
  EXPECT_EQ(InC(Cast(DType::kI8, Local("x", DType::kF32))), "(int8_t)i32_from_f32(x, -128, 127)");
}

TEST(Expression, LiteralsAreExact) {
  const auto f32 = [](double x) { return Literal(DType::kF32, FromDouble(x, DType::kF32)); };
  EXPECT_EQ(f32(2), "2.0f");
  EXPECT_EQ(f32(0.1), "0.1f");
  EXPECT_EQ(f32(-0.0), "-0.0f");
  EXPECT_EQ(f32(INFINITY), "f32_from_bits(0x7F800000u)");
  EXPECT_EQ(f32(0x1p-149), "f32_from_bits(0x00000001u)");
  EXPECT_EQ(Literal(DType::kI32, INT32_MIN), "INT32_MIN");
  EXPECT_EQ(Literal(DType::kI64, -5), "-INT64_C(5)");
  EXPECT_EQ(Literal(DType::kU64, -1), "UINT64_C(18446744073709551615)");
}

TEST(Expression, NibblesAreLoadedAndStoredByTheRuntime) {
  const Expr nibble = Element(Pointer("p", DType::kI4, 8), 3);
  EXPECT_EQ(InC(nibble), "sign_extend(load_bits(p, 3, 4), 4)");
  EXPECT_EQ(ExpressionWriter().Assignment(nibble, Local("v", DType::kI4)), "store_bits(p, 3, 4, v)");
}

TEST(Expression, APointerIntoFlashNeedsItsOwnLoads) {
  const Expr weights = Pointer("w", DType::kF32, 8);
  ExpressionWriter write;
  EXPECT_EQ(write(Element(weights, 2)), "w[2]");
  write.SetAddressSpace(weights, AddressSpace::kFlash);
  EXPECT_EQ(write(Element(weights, 2)), "FROM_FLASH(float, w[2])");
  EXPECT_THROW(write(Runtime("f32x4_load", DType::kF32, 4, {Address(weights, 4)})), Error);
}

}  // namespace
}  // namespace onnxcc
