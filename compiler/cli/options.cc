#include "cli/options.h"

#include <algorithm>

#include "api/flags.h"
#include "api/job.h"
#include "api/values.h"
#include "cli/console.h"
#include "support/process.h"

namespace onnxcc {
namespace {

using Text = const std::string&;

Flags ToolFlags(CommonOptions& options) {
  ToolOptions& tools = options.tools;
  return {
      {"--data", "PATH...",
       "A test_data_set_N folder, a folder of them, or .npy, .npz and .csv files\n"
       "(default: the data sets beside the model, or else seeded inputs)",
       [&](Text text) { options.data.emplace_back(text); }, true},
      {"--cc", "COMMAND", "The C compiler, with any flags", [&](Text text) { tools.cc = text; }},
      {"--run", "COMMAND", "What starts the program, such as an emulator",
       [&](Text text) { tools.run = text; }},
      {"--link", "WORDS", "The C files, objects or libraries that hold outside code",
       [&](Text text) { std::ranges::copy(SplitCommand(text), std::back_inserter(tools.link)); }},
      {"--keep", "DIR", "Build in this folder, and leave the files", [&](Text text) { tools.keep = text; }},
  };
}

Flags SerialPortFlags(ToolOptions& tools) {
  return {
      {"--port", "DEVICE", "Run on the board at this serial port; onnxcc harness writes its firmware",
       [&](Text text) { tools.port.device = text; }},
      {"--baud", "N", "The speed of that port (default 115200)",
       [&](Text text) { tools.port.baud = ParseCount(text, 1); }},
      {"--timeout", "S", "For how long that board may be silent (default 30)",
       [&](Text text) { tools.port.timeout = ParseAmount(text); }},
  };
}

}  // namespace

Flags CompilingFlags(CommonOptions& options, Flags own) {
  own.push_back({"MODEL", "FILE", "The .onnx or .tflite file", [&](Text text) { options.model = text; }});
  std::ranges::move(OptionFlags(options.compiler), std::back_inserter(own));
  return own;
}

Flags LocallyRunningFlags(CommonOptions& options, Flags own) {
  AddGroup(own, "Building and running", ToolFlags(options));
  return CompilingFlags(options, std::move(own));
}

Flags RunningFlags(CommonOptions& options, Flags own) {
  AddGroup(own, "Your own board", SerialPortFlags(options.tools));
  return LocallyRunningFlags(options, std::move(own));
}

Job JobOf(const CommonOptions& options) {
  Job job = MakeJob(options.model, options.compiler);
  job.data = options.data;
  job.tools = options.tools;
  job.progress = ShowProgress;
  return job;
}

}  // namespace onnxcc
