// Finds the scale and zero point with which a model's integer inputs and outputs stand for real numbers, so
// that the header can state them.
//
// A TFLite file gives them with each tensor. In an ONNX file they are operands of the first quantised node
// that reads an input, or of the last that writes an output. The search passes through nodes that only move
// elements: in `y = DequantizeLinear(Reshape(x), s, z)`, the input x has the scale s and the zero point z.
#pragma once

#include "import/frame.h"
#include "import/import.h"

namespace onnxcc {

// Sets Port::quantization wherever one constant pair serves all elements. `frame` has the tensors of `graph`.
void AddPortQuantizations(const SourceGraph& graph, const Frame& frame, Imported& imported);

}  // namespace onnxcc
