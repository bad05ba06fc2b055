// Fused operators that also have a quantised form.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// The operands of com.microsoft.EmbedLayerNormalization. The last three may be undefined.
struct Embedding {
  Value ids;
  Value words;
  Value positions;
  Value scale;
  Value bias;
  Value segments;
  Value segment_ids;
  Value position_ids;
};
// Returns that operator's outputs. Input 7 is the mask.
Outputs EmbedLayerNorm(const OnnxNode& node, const Embedding& embedding);

// `x` plus input `k`, if there is one.
Value PlusOptional(Value x, const OnnxNode& node, size_t k);

}  // namespace onnxcc
