// The evaluator's short cut for transposes, slices and the packing of weights, which can be gigabytes.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace onnxcc {

// The tensor of shape `dims` whose formula is `load`, a load of `source` at affine indices. Nothing for any
// other load.
std::optional<Tensor> StridedCopy(const Expr& load, const Tensor& source, const Ints& dims);

}  // namespace onnxcc
