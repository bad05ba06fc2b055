#pragma once

#include <functional>
#include <string>

#include "cli/parser.h"

namespace onnxcc {

// The whole program. Returns its exit status.
int RunCommandLine(const Strings& arguments);

struct Ending {
  int code = 0;  // As an exit status.
  std::string message;
};

// Turns whatever `work` throws into a status.
Ending Guarded(const std::function<int()>& work);

}  // namespace onnxcc
