// What a TFLite file says about a tensor. Its operators take the scales and the types of their results from
// there, where those of ONNX have inputs and attributes for them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

struct Annotation {
  DType dtype = DType::kF32;
  std::optional<Ints> dims;    // Only if the file fixes all of them.
  std::vector<double> scales;  // One, or one for each position along `axis`. None unless it is quantised.
  Ints zero_points;            // As many as the scales.
  int64_t axis = 0;
  std::string obstacle;  // Why the tensor is unsupported, if it is. That is reported only once it is used.

  bool IsQuantized() const { return !scales.empty(); }
};

}  // namespace onnxcc
