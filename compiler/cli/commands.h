// The commands of the program `onnxcc`.
#pragma once

#include "support/text.h"

namespace onnxcc {

// The whole program. Returns its exit status.
int RunCommandLine(const Strings& arguments);

}  // namespace onnxcc
