#pragma once

#include "ir/program.h"
#include "memory/pools.h"
#include "target/target.h"

namespace onnxcc {

// Finds when each buffer of the arena is live, and gives it an offset in one of the pools, if there are any.
void PlanMemory(Program& program, const Target& target, const std::vector<Pool>& pools);

}  // namespace onnxcc
