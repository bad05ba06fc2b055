// The options that commands share.
#pragma once

#include <filesystem>
#include <vector>

#include "api/parser.h"
#include "include/onnxcc/onnxcc.h"
#include "tools/job.h"

namespace onnxcc {

struct CommonOptions {
  std::filesystem::path model;
  api::Options compiler;
  std::vector<std::filesystem::path> data;
  ToolOptions tools;
};

// The model and the options of every command that compiles, after the command's `own`.
Flags CompilingFlags(CommonOptions& options, Flags own);
// Likewise, for a command that also builds the code and runs it, on this machine or in an emulator.
Flags LocallyRunningFlags(CommonOptions& options, Flags own);
// Likewise, for one that can also run it on a board at a serial port.
Flags RunningFlags(CommonOptions& options, Flags own);

// It shows its progress on a terminal.
Job JobOf(const CommonOptions& options);

}  // namespace onnxcc
