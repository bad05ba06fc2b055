// ONNX Runtime as the reference of `verify`. It runs in a process of its own, in runtime/tools/reference.py.
#pragma once

#include <filesystem>

#include "tools/reference.h"

namespace onnxcc {

// Asks ONNX Runtime, with its optimisations off, through $ONNXCC_PYTHON or else python3. It does not
// differentiate, so the outputs that --grad adds are left out.
NamedData RunOnnxRuntime(const std::filesystem::path& file, const Imported& imported,
                         const Arguments& arguments);

}  // namespace onnxcc
