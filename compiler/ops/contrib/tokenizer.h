// Splitting strings into tokens.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// com.microsoft.Tokenizer. The result has one more axis, whose length depends on the data.
Outputs Tokenizer(const OnnxNode& node);

}  // namespace onnxcc
