// Turns the operators of a TFLite subgraph into nodes.
//
// Most become one node with the same operands, whose attributes are the operator's options. Those that handle
// variables only change which name is the latest. An IF or a WHILE gets its subgraphs as attributes, as in
// ONNX, and the variables that those use become further inputs and outputs of the node.
#pragma once

#include "import/tflite/ssa.h"

namespace onnxcc::tflite {

// The inputs of the subgraph must have been written.
void ReadOperators(SsaBuilder& ssa);

}  // namespace onnxcc::tflite
