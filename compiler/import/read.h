// Reads a model file of either format. Its content tells which, and not its name.
#pragma once

#include <filesystem>

#include "import/source.h"

namespace onnxcc {

// Its errors leave it to the caller to name the file.
Source ReadSource(const std::filesystem::path& file);

// Reads only the outputs and the inputs that a caller must give: initializers and variables are left out.
SourceGraph ReadSignature(const std::filesystem::path& file);

}  // namespace onnxcc
