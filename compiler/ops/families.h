// The operator families, one to a file. AllOperators() joins them.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Arithmetic and movement.

// Layers of neural networks.

// Sorting, sampling and signals.

// Quantisation and other domains.

}  // namespace onnxcc
