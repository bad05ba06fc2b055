#include "tools/compare.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace onnxcc {
namespace {

using ::testing::HasSubstr;

Data Row(const std::vector<double>& values, DType type = DType::kF32) {
  return {.tensor = Tensor::FromDoubles(type, {std::ssize(values)}, values)};
}

Comparison Compared(const Data& actual, const Data& expected, const Allowance& allowance = {}) {
  return Compare(actual, expected, std::vector(Leaves(expected).size(), allowance));
}

bool Agree(const Data& actual, const Data& expected, const Allowance& allowance = {}) {
  return Compared(actual, expected, allowance).agrees();
}

TEST(CompareTest, MeasuresTheErrorAndNamesTheWorstElement) {
  const Comparison c = Compared(Row({3, 0}), Row({0, 4}));
  EXPECT_EQ(c.max_error, 4);
  EXPECT_DOUBLE_EQ(c.rms_error, std::sqrt(12.5));
  EXPECT_EQ(c.cosine, 0);
  EXPECT_EQ(c.top1, 0);
  EXPECT_THAT(c.mismatch, HasSubstr("2 of 2 elements differ; [1] is 0, expected 4"));
}

TEST(CompareTest, AllowsAnAbsoluteAndARelativeError) {
  const Allowance allowance{.absolute = 0.01, .relative = 0.001};
  EXPECT_TRUE(Agree(Row({100.1, 0.005}), Row({100, 0}), allowance));
  EXPECT_FALSE(Agree(Row({100, 0.1}), Row({100, 0}), allowance));
}

TEST(CompareTest, SlackServesItsOwnElementOnly) {
  const Allowance allowance{.slack = {0, 2}};
  EXPECT_TRUE(Agree(Row({5, 7}, DType::kI64), Row({5, 5}, DType::kI64), allowance));
  EXPECT_FALSE(Agree(Row({6, 5}, DType::kI64), Row({5, 5}, DType::kI64), allowance));
}

TEST(CompareTest, NanAndInfinityMatchOnlyThemselves) {
  EXPECT_TRUE(Agree(Row({NAN, INFINITY}), Row({NAN, INFINITY})));
  EXPECT_FALSE(Agree(Row({NAN}), Row({1})));
  EXPECT_FALSE(Agree(Row({1}), Row({NAN})));
  EXPECT_FALSE(Agree(Row({1e30}), Row({INFINITY}), {.absolute = 1, .relative = 1}));
}

TEST(CompareTest, TellsAllIntegersApart) {
  EXPECT_FALSE(Agree({.tensor = Tensor::FromInts(DType::kI64, {}, {INT64_MAX})},
                     {.tensor = Tensor::FromInts(DType::kI64, {}, {INT64_MAX - 1})}));
}

TEST(CompareTest, ComparesShapesStringsAndSequences) {
  EXPECT_EQ(Compared(Row({1}), Row({1, 1})).mismatch, "it is f32[1], expected f32[2]");
  const Data yes{.kind = Data::kStrings, .dims = {1}, .strings = {"yes"}};
  const Data no{.kind = Data::kStrings, .dims = {1}, .strings = {"no"}};
  EXPECT_TRUE(Agree(yes, yes));
  EXPECT_FALSE(Agree(yes, no));
  EXPECT_FALSE(Agree({.kind = Data::kSequence, .items = {Row({1}), Row({2})}},
                     {.kind = Data::kSequence, .items = {Row({1}), Row({3})}}));
}

}  // namespace
}  // namespace onnxcc
