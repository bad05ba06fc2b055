// Giving the buffers of a Plan their offsets.
#pragma once

#include "ir/plan.h"
#include "memory/pools.h"
#include "target/target.h"

namespace onnxcc {

// Finds when each buffer of the arena is live, and gives it an offset in one of the pools, if there are any.
// Together the pools should take no more than `max_bytes`.
void AssignOffsets(Plan& plan, const Target& target, const std::vector<Pool>& pools, int64_t max_bytes);

}  // namespace onnxcc
