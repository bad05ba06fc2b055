#include "support/error.h"

#include <string_view>

namespace onnxcc {

void FailCheck(const char* condition, const char* file, int line, const std::string& detail) {
  const std::string_view path = file;
  Fail(Fault::kInternal, "internal error, please report it: ", path.substr(path.rfind('/') + 1), ":", line,
       ": ", condition, detail.empty() ? "" : ": ", detail);
}

}  // namespace onnxcc
