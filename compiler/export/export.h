// A Graph as an ONNX file, which is how a quantised model is saved.
#pragma once

#include <string>

#include "ir/model.h"

namespace onnxcc {

// The file has the model's inputs and outputs, and standard operators only. Loops are unrolled. Refuses
// run-time sizes, and nodes such as a sort or a branch.
std::string ExportOnnx(const Model& model);

}  // namespace onnxcc
