// State: an input and an output that share one place in the caller's memory.
#pragma once

#include "ir/model.h"
#include "ir/program.h"

namespace onnxcc {

// Takes the program that was lowered from `graph`, before its memory is planned. Afterwards both ports of a
// state are buffers of the caller, which may have the same address.
void ShareStates(Program& program, const Graph& graph, const std::vector<Feedback>& states);

}  // namespace onnxcc
