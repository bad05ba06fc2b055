// What --last and --state add to a model. No file names these operators.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// `x` with only the last position of `axis`.
Value LastPosition(Value x, int64_t axis);

}  // namespace onnxcc
