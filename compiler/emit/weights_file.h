// NAME.weights, which the generated code reads in place. docs/weights.md describes the format: a header
// of four words, each weight at an aligned offset, and a last word that repeats the fingerprint.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

struct Program;

struct WeightsFile {
  // The size of the numbers in the header. The caller must align the file to it.
  static constexpr int kWordBytes = 8;

  // The contents in order, with the padding. They share their bytes with the program's weights.
  std::vector<Tensor> parts;
  int64_t bytes = 0;
  uint64_t fingerprint = 0;

  std::vector<std::string_view> Pieces() const;
  const Tensor& header() const { return parts.front(); }
};

// Sets Buffer::offset of each weight in `programs` to its place in the file.
WeightsFile LayOutWeights(const std::vector<Program*>& programs);

}  // namespace onnxcc
