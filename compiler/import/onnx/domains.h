// The operator domains, and the opsets of each that onnxcc knows.
#pragma once

#include <cstdint>
#include <string>

#include "import/source.h"

namespace onnxcc {

// A later opset may have changed any operator of its domain, and is refused.
int64_t NewestOpset(const std::string& domain);

// The operator of `node` in the opset of its domain. Refuses unknown operators and opsets by name.
const Operator& Resolve(const SourceNode& node, const Opsets& opsets);

}  // namespace onnxcc
