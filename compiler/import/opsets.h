// Finds the formula for a node, from its domain, its type and the opset that the model imports.
#pragma once

#include <cstdint>
#include <string>

#include "import/source.h"

namespace onnxcc {

// The newest opset of a domain that we know. A later one may have changed any operator, so it is refused.
int64_t NewestOpset(const std::string& domain);

// Returns the row of the operator table for `node`. Refuses unknown operators and opsets by name.
const Operator& Resolve(const SourceNode& node, const Opsets& opsets);

}  // namespace onnxcc
