// Checks the options that hand parts of a model to outside code, and makes the importer's hooks of them.
#pragma once

#include "import/import.h"
#include "include/onnxcc/onnxcc.h"

namespace onnxcc {

void AddCustomOperator(const api::CustomOperator& custom, ImportOptions& import);
void AddBackend(const api::Backend& backend, ImportOptions& import);

}  // namespace onnxcc
