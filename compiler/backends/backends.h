// The kinds of outside code that onnxcc can call.
#pragma once

#include <string>

#include "import/backend.h"
#include "include/onnxcc/onnxcc.h"

namespace onnxcc {

// One C function of the user's, given each tensor with its shape, and each attribute.
CustomOperator CustomFunction(api::CustomOperator settings);

// Gemm and MatMul of f32 and f64, through any library with the C interface to BLAS.
Backend CblasBackend(const api::CblasBackend& settings);

// Each region as NAMEk.onnx for another compiler, and a call of NAMEk_run.
Backend OnnxBackend(api::OnnxBackend settings);

// Refuses what cannot name a function of the application.
void CheckFunctionName(const std::string& name);

}  // namespace onnxcc
