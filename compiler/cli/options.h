// The options that commands share.
#pragma once

#include <string>

#include "cli/parser.h"
#include "tools/job.h"

namespace onnxcc {

// The model and the options of every command that compiles, after the command's `own`. They write to `job`.
Flags CompilingFlags(Job& job, Flags own);
// Likewise, for a command that also builds the code and runs it.
Flags RunningFlags(Job& job, Flags own);

Flag Switch(std::string names, std::string help, bool& value);

}  // namespace onnxcc
