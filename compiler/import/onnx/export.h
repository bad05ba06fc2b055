// Back from plain structures to an ONNX file.
#pragma once

#include <string>

#include "import/source.h"

namespace onnxcc {

// `type` has no run-time dimension.
Declaration Declare(const std::string& name, const TensorType& type);

// Of a model of numeric tensors, without subgraphs or functions.
std::string Serialize(const Source& source, const std::string& name);

}  // namespace onnxcc
