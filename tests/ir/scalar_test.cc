#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/expr.h"
#include "ir/tensor.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using enum DType;

struct NarrowFormat {
  DType type;
  double least;  // Above zero.
  double largest;
  double overflow;
};

const NarrowFormat kNarrowFormats[] = {
    {kF16, 0x1p-24, 65504, INFINITY},
    {kBF16, 0x1p-133, 0x1.FEp127, INFINITY},
    {kF8E4M3FN, 0x1p-9, 448, NAN},
    {kF8E4M3FNUZ, 0x1p-10, 240, NAN},
    {kF8E5M2, 0x1p-16, 57344, INFINITY},
    {kF8E5M2FNUZ, 0x1p-17, 57344, NAN},
    {kF4E2M1, 0.5, 6, 6},
};

TEST(NarrowFloats, EveryCodeReadsBack) {
  for (const DType type : {kF16, kBF16, kF8E4M3FN, kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ, kF4E2M1, kF8E8M0}) {
    for (Scalar code = 0; code < Scalar{1} << Bits(type); ++code) {
      const double value = ToDouble(code, type);
      const Scalar back = FromDouble(value, type);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(ToDouble(back, type)) : back == code) << type << " " << code;
    }
  }
}

TEST(NarrowFloats, RoundToNearestEvenOverTheirWholeRange) {
  for (const auto& [type, least, largest, overflow] : kNarrowFormats) {
    SCOPED_TRACE(Name(type));
    EXPECT_EQ(ToDouble(1, type), least);
    Scalar code = 0;
    for (; ToDouble(code, type) < largest; ++code) {
      const double middle = (ToDouble(code, type) + ToDouble(code + 1, type)) / 2;
      ASSERT_EQ(FromDouble(std::nextafter(middle, 0), type), code);
      ASSERT_EQ(FromDouble(middle, type), code + code % 2);
      ASSERT_EQ(FromDouble(std::nextafter(middle, INFINITY), type), code + 1);
    }
    EXPECT_EQ(ToDouble(code, type), largest);
    const double beyond = ToDouble(FromDouble(largest * 2, type), type);
    EXPECT_TRUE(std::isnan(overflow) ? std::isnan(beyond) : beyond == overflow) << beyond;
  }
}

TEST(Scalar, IntegersWrapAndFloatsSaturate) {
  EXPECT_EQ(Convert(200, kI32, kI8), -56);
  EXPECT_EQ(Convert(-1, kI8, kU4), 15);
  EXPECT_EQ(Convert(6, kI32, kI2), -2);
  EXPECT_EQ(Convert(256, kI32, kBool), 1);
  EXPECT_EQ(Convert(INT64_MIN, kI64, kIndex), -kIndexLimit);
  EXPECT_EQ(FromDouble(-2.9, kI32), -2);
  EXPECT_EQ(FromDouble(1e30, kI64), INT64_MAX);
  EXPECT_EQ(FromDouble(-5, kU64), 0);
  EXPECT_EQ(FromDouble(NAN, kI32), 0);
}

TEST(Scalar, NoOperandTraps) {
  const auto i64 = [](int64_t value) { return ConstBits(kI64, value); };
  EXPECT_EQ(i64(7) / i64(0), i64(0));
  EXPECT_EQ(i64(7) % i64(0), i64(0));
  EXPECT_EQ(i64(INT64_MIN) / i64(-1), i64(INT64_MIN));
  EXPECT_EQ(ShiftLeft(i64(1), i64(64)), i64(0));
  EXPECT_EQ(ShiftRight(i64(-8), i64(-1)), i64(-1));
  EXPECT_EQ(i64(-7) / i64(2), i64(-3));
  EXPECT_EQ(Expr(-7) / 2, Expr(-4));
}

TEST(Scalar, QuantizingRoundsToEvenAndSaturates) {
  const auto quantize = [](double x) { return Quantize(x, 0.5, ConstBits(kU8, 10)).AsInt(); };
  EXPECT_EQ(quantize(0.25), 10);
  EXPECT_EQ(quantize(0.75), 12);
  EXPECT_EQ(quantize(-100), 0);
  EXPECT_EQ(quantize(1000), 255);
  EXPECT_EQ(Dequantize(ConstBits(kU8, 4), 0.5, ConstBits(kU8, 10)).AsDouble(), -3);
}

TEST(Tensor, PacksNarrowElementsLowBitsFirst) {
  const Tensor nibbles = Tensor::FromInts(kI4, {3}, {1, -2, 7});
  EXPECT_EQ(nibbles.Raw(), "\xE1\x07");
  EXPECT_EQ(Tensor::FromRaw(kI4, {3}, "\xE1\x07"), nibbles);
  EXPECT_EQ(Tensor::FromRaw(kU2, {5}, "\x1B\x02").ToInts(), (Ints{3, 2, 1, 0, 2}));
}

TEST(Tensor, CopiesDoNotSeeLaterWrites) {
  Tensor a = Tensor::FromInts(kI32, {2}, {1, 2});
  const Tensor b = a.Reshaped({1, 2});
  a.Set(0, 9);
  EXPECT_EQ(b.ToInts(), (Ints{1, 2}));
}

TEST(Tensor, RefusesImpossibleSizes) {
  EXPECT_THROW(Tensor::FromRaw(kF32, {2}, "1234"), Error);
  EXPECT_THROW(ElementCount({-1}), Error);
  EXPECT_THROW(ElementCount({INT64_MAX / 2, 4}), Error);
}

}  // namespace
}  // namespace onnxcc
