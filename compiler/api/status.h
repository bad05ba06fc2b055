// The boundary at which exceptions become statuses, for the command line and the installed interface alike.
#pragma once

#include <functional>
#include <string>

namespace onnxcc {

struct ExitStatus {
  int code = 0;
  std::string message;  // Empty unless something was thrown.
};

// The code that `work` returns, or that of the Fault for whatever it throws.
ExitStatus CatchFailures(const std::function<int()>& work);

}  // namespace onnxcc
