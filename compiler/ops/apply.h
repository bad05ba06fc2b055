// What surrounds every formula: widening, inputs that are not numbers, and attributes that nobody read.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

Outputs ApplyOperator(const Operator& op, OnnxNode node);

}  // namespace onnxcc
