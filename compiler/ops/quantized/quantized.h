// Quantisation of whole tensors. Every quantised operator is Dequantize, its float formula and Quantize, so
// that one pass can make integer code of them all.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// The scale and the zero point broadcast against the tensor that they describe.
struct Scaling {
  Value scale;
  Value zero;  // Undefined for zero.
};

// Inputs `first` and `first + 1`, which have one element each.
Scaling PerTensor(const OnnxNode& node, size_t first);
// Likewise, but they may instead have an element for each position along `axis` of `x`.
Scaling PerAxis(const OnnxNode& node, size_t first, Value x, int64_t axis);
// Shapes one such scale or zero point so that it broadcasts against `x`. An undefined one stays undefined.
Value AlongAxis(Value parameter, Value x, int64_t axis);

// These take integers only. The real values are f32.
Value Dequantize(Value q, const Scaling& scaling);
Value Quantize(Value x, const Scaling& scaling, DType type);
// Splits each byte along the last axis into unsigned fields of 2, 4 or 8 bits, the lowest first.
Value UnpackedFields(Value bytes, int64_t bits);
// The product of two integer matrices less their zero points, which may be undefined, in i32.
Value MatMulInteger(Value a, Value a_zero, Value b, Value b_zero);

struct DynamicallyQuantized {
  Value q;
  Scaling scaling;
};
// Quantises to u8, with a scale that just covers zero and all of `x`.
DynamicallyQuantized QuantizeDynamically(Value x);

// ONNX's QLinearConv, with `x` for input 0.
Value QLinearConv(const OnnxNode& node, Value x);

}  // namespace onnxcc
