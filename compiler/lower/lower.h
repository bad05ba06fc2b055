// Graph to Program.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

struct LowerOptions {
  bool io_in_arena = false;
  bool in_place = true;  // Results may take over the buffers of inputs that die.
};

Program Lower(const Graph& graph, const Target& target, const LowerOptions& options);

// Finds when each buffer of the arena is live, and gives it an offset.
void PlanMemory(Program& program, const Target& target);

}  // namespace onnxcc
