// The kinds of outside code that onnxcc can call.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/backend.h"

namespace onnxcc {

// One C function of the user's, given each tensor with its shape, and each attribute.
struct CustomSettings {
  std::string name;
  std::string function;  // By default, the name as an identifier.
  std::optional<size_t> like;
  int64_t scratch_bytes = 0;
};
CustomOperator CustomFunction(CustomSettings settings);

// Gemm and MatMul of f32 and f64, through any library with the C interface to BLAS.
struct CblasSettings {
  std::string header = "cblas.h";
  int64_t least_macs = 0;
};
Backend CblasBackend(const CblasSettings& settings);

// Each region as NAMEk.onnx for another compiler, and a call of NAMEk_run.
struct OnnxSettings {
  std::string name = "region";
  std::vector<Strings> chains;
  bool channels_last = false;
  int64_t scratch_bytes = 0;
};
Backend OnnxBackend(OnnxSettings settings);

// Refuses what cannot name a function of the application.
void CheckFunctionName(const std::string& name);

}  // namespace onnxcc
