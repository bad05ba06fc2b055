// The LSTM, for operators that multiply by its weights in their own way.
#pragma once

#include <functional>

#include "ops/operator.h"

namespace onnxcc {

// Multiplies `x`, [..., features], by the weights of one direction, giving [..., 4 * hidden] in the gate
// order i, o, f, c.
using GateProduct = std::function<Value(Value x, int64_t direction)>;

// 2 for a bidirectional node, else 1.
int64_t Directions(const OnnxNode& node);

// ONNX's LSTM with all its attributes, but inputs 1 and 2 are not read. `input_product` sees the whole
// sequence at once, and `state_product` one step.
Outputs Lstm(const OnnxNode& node, const Expr& hidden, const GateProduct& input_product,
             const GateProduct& state_product);

}  // namespace onnxcc
