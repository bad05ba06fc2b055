// The steps that every operator shares.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Calls the formula of `op`, with 16-bit floats widened if it asks for that, and with strings replaced by
// numbers if it only moves elements. Guards the outputs with the node's precondition. Refuses the inputs and
// attributes that the formula did not ask for.
Outputs ApplyOperator(const Operator& op, OnnxNode node);

}  // namespace onnxcc
