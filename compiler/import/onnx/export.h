// Writes the plain structs of import/source.h as an ONNX file.
#pragma once

#include <string>

#include "import/source.h"

namespace onnxcc {

// `type` must have no run-time dimension.
Declaration Declare(const std::string& name, const TensorType& type);

// Returns the bytes of a file whose graph is called `name`. `source` must have only numeric tensors of fixed
// shapes, and no subgraphs or functions.
std::string Serialize(const Source& source, const std::string& name);

}  // namespace onnxcc
