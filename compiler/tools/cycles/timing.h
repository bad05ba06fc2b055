// What an instruction takes at zero wait states, by the tables in Arm's technical reference manuals. Where a
// table gives a range that depends on the operands, the middle counts. An instruction that an IT block skips
// is priced as if it ran.
#pragma once

#include "tools/cycles/instruction.h"

namespace onnxcc::thumb {

enum class Core : uint8_t { kM0, kM3, kM4 };

// `before` is the instruction that ran just before this one, wherever that lies. The refill of the pipeline
// after a jump counts for the jump's target.
int CyclesOf(const Instruction& instruction, const Instruction& before, Core core);

}  // namespace onnxcc::thumb
