// Layers that quantised and fused operators are built from. Images are [N, C, spatial...].
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Each reads the attributes of ONNX's operator of the same name. The operands may have any one numeric type.
Value Conv(const OnnxNode& node, Value x, Value w);
Value MaxPool(const OnnxNode& node, Value x);
Value AveragePool(const OnnxNode& node, Value x);
Value GlobalAveragePool(Value x);
// Like AveragePool, but divides by the whole window even where that hangs over the padding.
Value WholeWindowMeans(const OnnxNode& node, Value x);
// Reads `transA`, `transB`, `alpha` and `beta`. `c` may be undefined.
Value Gemm(const OnnxNode& node, Value a, Value b, Value c);

// A vector with an element for each channel of `image`, shaped so that it broadcasts against it.
Value PerChannel(Value vector, Value image);
// `bias` has an element for each channel, or is undefined.
Value AddBias(Value image, Value bias);

struct Normalized {
  Value y;
  // The statistics keep the reduced axes, with a size of 1.
  Value mean;
  Value inverse_deviation;
};
// Normalises over the axes from `axis` on. `bias` may be undefined.
Normalized LayerNorm(Value x, Value scale, Value bias, int64_t axis, double epsilon);
// Likewise, but nothing is subtracted, and `mean` is undefined.
Normalized RmsNorm(Value x, Value scale, int64_t axis, double epsilon);

}  // namespace onnxcc
