// What the operators of ai.onnx.ml share. Features and scores are matrices with a row for each sample.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/operator.h"

namespace onnxcc {

bool TakesStrings(const OnnxNode& node);  // As its first input.

// `x` as a matrix of `type`. A vector is one row.
Value FeatureRows(Value x, DType type = DType::kF32);
// A list attribute, or `fallback` if it is absent or empty.
Floats ListOr(const OnnxNode& node, std::string_view name, Floats fallback);
// A list attribute as an f32 constant with `rows` rows.
Value MatrixAttribute(const OnnxNode& node, std::string_view name, int64_t rows);

// In the order in which TreeEnsemble numbers them.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
PostTransform ReadPostTransform(const OnnxNode& node);
Value Transformed(PostTransform transform, Value scores);

// The scores of both classes from one column of margins in favour of the second.
Value BothClasses(Value margins);
// Likewise from one column of probabilities of the second.
Value WithComplement(Value probabilities);

// The labels of a classifier, which are either integers or strings.
class ClassLabels {
 public:
  ClassLabels(const OnnxNode& node, std::string_view integers_name);
  int64_t size() const { return static_cast<int64_t>(integers_.size() + strings_.size()); }
  // The label of each row's first greatest score.
  Datum Best(Value scores) const;

 private:
  Ints integers_;
  Strings strings_;
};

Tensor FloatVector(const Floats& values);

}  // namespace onnxcc
