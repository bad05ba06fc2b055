// NAME.weights, which the generated code reads in place. docs/weights.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

struct Program;

struct WeightsFile {
  static constexpr int kAlignment = 8;  // That the caller must give it.

  // In order. They share their bytes with the program, so the weights are not held twice.
  std::vector<Tensor> parts;
  int64_t bytes = 0;
  uint64_t fingerprint = 0;

  std::vector<std::string_view> Pieces() const;
  // A C condition: the uint64_t array `words`, of at least the file's size, starts and ends like this file.
  std::string Test(const std::string& words) const;
};

// Gives each buffer of weights its offset in the file.
WeightsFile LayOutWeights(const std::vector<Program*>& programs);

}  // namespace onnxcc
