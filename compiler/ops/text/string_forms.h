// Operators that mostly serve numbers, applied to strings.
#pragma once

#include <optional>

#include "ops/operator.h"

namespace onnxcc {

// Nothing if `node` has no strings, or `op` deals with them itself.
std::optional<Outputs> TryStringForm(const Operator& op, OnnxNode& node);

}  // namespace onnxcc
