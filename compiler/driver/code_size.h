// Estimates of what only the C compiler knows exactly: the size of the code and of its stack.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

// Without the functions of the C library.
int64_t EstimateCodeBytes(const Program& program, const Target& target);

// The stack of the deepest call in an optimised build. The estimate errs on the high side.
int64_t EstimateStackBytes(const Program& program, const Target& target);

}  // namespace onnxcc
