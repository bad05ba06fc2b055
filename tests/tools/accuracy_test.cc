#include "tools/accuracy.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace onnxcc {
namespace {

TEST(Accuracy, ARowPredictsItsGreatestScore) {
  Predictions predictions;
  predictions.Add({.tensor = Tensor::FromDoubles(DType::kF32, {2, 3}, {0, 1, 0, 0, 0, 1})}, std::nullopt);
  EXPECT_EQ(predictions.ShareRight({1, 0}), 0.5);
  EXPECT_THROW(predictions.ShareRight({1, 3}), Error);
  EXPECT_THROW(predictions.ShareRight({1, "cat"}), Error);
  EXPECT_THROW(predictions.ShareRight({1}), Error);
}

TEST(Accuracy, TextThatSpellsANumberIsThatNumber) {
  Predictions predictions;
  predictions.Add({.kind = Data::kStrings, .strings = {"cat", "dog", "7.0", "8"}}, std::nullopt);
  EXPECT_EQ(predictions.ShareRight({"cat", "cat", 7, 8}), 0.75);
}

}  // namespace
}  // namespace onnxcc
