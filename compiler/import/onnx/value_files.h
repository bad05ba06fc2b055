// The .pb files of ONNX test data, each of which holds one value. Such a file does not say whether that is a
// tensor, a sequence or an optional, so the caller passes the `kind` that it expects.
#pragma once

#include <filesystem>
#include <string>

#include "import/data.h"

namespace onnxcc::onnx {

Data ReadValue(const std::filesystem::path& file, Data::Kind kind);

// The name that the file gives its value. It is empty if there is none, or if the file holds something else.
std::string StoredName(const std::filesystem::path& file, Data::Kind kind);

}  // namespace onnxcc::onnx
