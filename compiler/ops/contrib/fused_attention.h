// What the forms of attention in com.microsoft share.
#pragma once

#include <optional>

#include "ops/operator.h"

namespace onnxcc {

// The attribute `scale`, in which zero stands for the usual scale.
std::optional<double> ScaleUnlessZero(const OnnxNode& node);

// Rotates `x`, [batch, heads, tokens, size], by the rows of the tables `cos` and `sin` at `positions`, which
// broadcast to [batch, tokens].
Value RotateAt(Value x, Value cos, Value sin, Value positions, bool interleaved);

Outputs GroupQueryAttention(const OnnxNode& node);

}  // namespace onnxcc
