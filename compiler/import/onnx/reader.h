// ReadSource() and ReadSignature() for ONNX files.
#pragma once

#include <filesystem>

#include "import/source.h"

namespace onnxcc {

Source ReadOnnx(const std::filesystem::path& file);
SourceGraph ReadOnnxSignature(const std::filesystem::path& file);

}  // namespace onnxcc
