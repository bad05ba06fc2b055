// Refuses a model that the 16-bit or 32-bit addresses of a small target cannot reach. 64-bit targets pass.
#pragma once

#include "ir/model.h"
#include "ir/program.h"
#include "passes/precision.h"
#include "target/target.h"

namespace onnxcc {

// Goes by the least that the model can take, so that a hopeless one is refused before any work is done.
void CheckAddressSpace(const Model& model, const Precision& precision, const Target& target);

// Goes by the bytes that the compiled model takes: its arena, its weights and the caller's buffers.
void CheckAddressSpace(const Program& program, const Target& target);

}  // namespace onnxcc
