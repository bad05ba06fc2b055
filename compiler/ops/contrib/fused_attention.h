// What the forms of attention in com.microsoft share.
#pragma once

#include <optional>

#include "ops/nn/attention.h"

namespace onnxcc {

// The attribute `scale`, in which zero stands for the usual scale.
std::optional<double> ScaleUnlessZero(const OnnxNode& node);

// Rotates `x`, [batch, heads, tokens, size], by the rows of the tables `cos` and `sin` at `positions`, which
// broadcast to [batch, tokens].
Value RotateAt(Value x, Value cos, Value sin, Value positions, Pairing pairing);

// The attention of com.microsoft.Attention with its attributes, given `packed`, the biased projection of the
// input: [batch, tokens, query + key + value]. The other tensors may be undefined.
Outputs PackedAttention(const OnnxNode& node, Value packed, Value mask, Value past, Value bias);

}  // namespace onnxcc
