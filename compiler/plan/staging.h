// Copying weights from flash to RAM, for the kernels that read them many times.
#pragma once

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// Stages the weights of each kernel that gains by it, as long as no more than `max_bytes` of the arena are
// live while it runs. The plan must have its offsets. If anything was staged, which the result says, it needs
// them anew.
bool StageWeights(Plan& plan, const Target& target, int64_t max_bytes);

}  // namespace onnxcc
