// The shape that a Reshape asks for.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Input 1 of a Reshape node, with its 0 and -1 resolved, as dimensions with tight bounds. What must hold for
// it to be right, beyond having as many elements as input 0, is added to the node's precondition.
Shape ReshapeTarget(const OnnxNode& node);

}  // namespace onnxcc
