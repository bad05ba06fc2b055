// Decodes the messages that hold a tensor.
#pragma once

#include <import/onnx/schema.pb.h>

#include <filesystem>

#include "import/data.h"

namespace onnxcc::onnx {

// Whether any of its bytes lie in another file.
bool IsExternal(const TensorProto& proto);
bool IsExternal(const SparseTensorProto& proto);

// These move the bytes out of `proto`, and may clear it. External data is looked for beside `file`.
Data TakeData(TensorProto& proto, const std::filesystem::path& file);
Data TakeData(SparseTensorProto& proto, const std::filesystem::path& file);  // The result is dense.

}  // namespace onnxcc::onnx
