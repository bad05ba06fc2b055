// Sharing the large kernels of a Program among threads.
#pragma once

#include "ir/program.h"

namespace onnxcc {

// Gives each kernel that is worth it up to `threads` parts, and each part its own scratch. It comes before
// PlanMemory().
void SplitForThreads(Program& program, int threads);

}  // namespace onnxcc
