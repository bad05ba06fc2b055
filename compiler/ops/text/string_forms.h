// Operators that mostly serve numbers, applied to strings.
#pragma once

#include <optional>

#include "ops/operator.h"

namespace onnxcc {

// Applies `op` to a node that takes or gives strings. Returns nothing if the caller should call the formula
// instead: the node has no strings, the formula deals with them itself, or it only reads their shape. In the
// last case the strings among the inputs have been replaced by numbers.
std::optional<Outputs> TryStringForm(const Operator& op, OnnxNode& node);

}  // namespace onnxcc
