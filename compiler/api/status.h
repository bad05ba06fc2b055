// Where exceptions end.
#pragma once

#include <functional>
#include <string>

namespace onnxcc {

struct Ending {
  int code = 0;  // As an exit status.
  std::string message;
};

// Turns whatever `work` throws into a status.
Ending Guarded(const std::function<int()>& work);

}  // namespace onnxcc
