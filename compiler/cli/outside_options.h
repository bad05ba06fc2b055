// The options that hand parts of a model to outside code.
#pragma once

#include "cli/parser.h"
#include "import/import.h"

namespace onnxcc {

Flags OutsideFlags(ImportOptions& options);

}  // namespace onnxcc
