// Chooses which tensors are rounded, and to which levels. The levels of a tensor are its quantisation
// parameters: an integer type, a scale and a zero point.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "quantizer/calibration.h"

namespace onnxcc {

// The real number `(q - zero) * scale` for each integer `q` of a type.
struct Levels {
  DType type;
  double scale;
  int64_t zero;
  double noise;  // The squared error of rounding the calibration data, as a share of its power.

  Expr Quantized(const Expr& x) const { return Quantize(x, scale, ConstBits(type, zero)); }
  Expr Real(const Expr& q) const { return Dequantize(q, scale, ConstBits(type, zero)); }
};

// Has each tensor that an integer layer reads or writes, unless no sample has reached it.
using TensorLevels = absl::flat_hash_map<Value, Levels>;

TensorLevels ChooseLevels(const Layers& layers, const Calibration& calibration, Scheme scheme);

// The f32 tensors that a node's formula reads as data, which leaves out weights and biases.
Values DataOperands(const Node& node);

}  // namespace onnxcc
