#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

int64_t EstimateCodeBytes(const Program& program, const Target& target);

// Of the deepest call, with optimisation. It errs on the high side.
int64_t EstimateStackBytes(const Program& program, const Target& target);

}  // namespace onnxcc
