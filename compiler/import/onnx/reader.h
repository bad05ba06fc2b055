// Reads an ONNX file into the plain structs of import/source.h. schema.proto lists the fields that are read.
#pragma once

#include <filesystem>

#include "import/source.h"

namespace onnxcc::onnx {

Source Read(const std::filesystem::path& file);

// Reads the inputs that are no initializers, and the outputs. It decodes no weights, and opens no external
// data.
SourceGraph ReadSignature(const std::filesystem::path& file);

}  // namespace onnxcc::onnx
