// Sequences as tensors, and back.
#pragma once

#include "ops/composite.h"

namespace onnxcc {

// The elements joined along an axis that they have, or along a new one.
Datum Concatenated(const Datum& sequence, int64_t axis);
Datum Stacked(const Datum& sequence, int64_t axis);

// The slices of a tensor of numbers or strings along `axis`, which is dropped.
Datum Unstacked(const Datum& tensor, int64_t axis);
Datum Reversed(const Datum& sequence);

}  // namespace onnxcc
