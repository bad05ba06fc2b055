// The Cortex-M core that a C compiler builds for.
//
// The flags do not tell: a compiler has defaults of its own, and gcc and clang spell a core in many ways. The
// predefined macros do not tell either, since gcc's are the same for an M4 and a single-precision M7. So an
// empty function is compiled, and the build attributes of its object are read. The linker goes by the same.
#pragma once

#include <cstdint>

#include "support/process.h"

namespace onnxcc {

// In both lists, an entry runs the code of those before it.
enum class Architecture : uint8_t { kV6M, kV7M, kV7EM, kV8MBaseline, kV8MMainline, kV81MMainline };
enum class Fpu : uint8_t { kNone, kV4Single, kV5Single, kV5Double };

struct CortexMCore {
  Architecture architecture = Architecture::kV6M;
  Fpu fpu = Fpu::kNone;
  bool hard_float_abi = false;  // Floats are passed in the registers of the FPU.

  // The flags under which arm-none-eabi-gcc builds and picks libraries for this core.
  Command GccFlags() const;
};

// Fault::kTool if `cc` builds for anything but a Cortex-M.
CortexMCore ProbeCore(const Command& cc);

}  // namespace onnxcc
