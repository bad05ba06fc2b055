// Numbers as decimal text. A string that is no number gives an arbitrary one, as ONNX allows.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

Datum FormatIntegers(Value x);
// These take the bytes of strings.
Value ParseIntegers(Value bytes, DType type);
Value ParseFloats(Value bytes, DType type);

}  // namespace onnxcc
