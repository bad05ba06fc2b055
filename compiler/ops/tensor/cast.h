// Conversions between element types.
#pragma once

#include "ir/dtype.h"

namespace onnxcc {

// Where `saturate` stops, for a float of 8 bits or fewer that has a fraction. Refuses other types.
double LargestFinite(DType type);

}  // namespace onnxcc
