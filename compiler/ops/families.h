// The operator families, one to a file. AllOperators() joins them.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Arithmetic and movement.

// Layers of neural networks.

// Sorting, sampling and signals.
Operators RecurrentOperators();
Operators AttentionOperators();
Operators FusedAttentionOperators();

// Quantisation and other domains.
Operators QuantizedOperators();
Operators QLinearOperators();
Operators QuantizedWeightOperators();
Operators FusedOperators();
Operators MlOperators();
Operators EncoderOperators();
Operators SvmOperators();
Operators TreeOperators();

}  // namespace onnxcc
