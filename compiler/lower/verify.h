// The checks of a Program, which `--verify-passes` runs.
#pragma once

#include "ir/program.h"

namespace onnxcc {

// Fails with an internal error unless every variable is defined where it is used, only variables and the
// pointers in Kernel::written are assigned, no formula of the Graph is left, and each call fits the kernel or
// the function of the runtime that it names.
void VerifyProgram(const Program& program);

}  // namespace onnxcc
