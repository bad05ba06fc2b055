// Decoding the messages that hold values.
#pragma once

#include <filesystem>

#include <onnx/onnx_pb.h>
#include "import/data.h"

namespace onnxcc {

// These move the bytes out of `proto`. External data is looked for beside `file`.
Data TakeData(onnx::TensorProto& proto, const std::filesystem::path& file);
Data TakeData(onnx::SparseTensorProto& proto, const std::filesystem::path& file);

}  // namespace onnxcc
