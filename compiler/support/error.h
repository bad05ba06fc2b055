// Failures are exceptions inside the compiler, so that an operator reads like its definition. The command
// line and the installed API catch them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "support/text.h"

namespace onnxcc {

// The values are the exit statuses.
enum class Fault : uint8_t {
  kUsage = 2,
  kInvalid = 3,
  kUnsupported = 4,
  kOverBudget = 5,
  kTool = 6,
  kInternal = 70,
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <typename... Parts>
[[noreturn]] void Fail(Fault fault, const Parts&... parts) {
  throw Error(fault, Cat(parts...));
}

// The model breaks the specification.
template <typename... Parts>
[[noreturn]] void Invalid(const Parts&... parts) {
  Fail(Fault::kInvalid, parts...);
}

// The model is valid, but cannot be compiled as asked.
template <typename... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  Fail(Fault::kUnsupported, parts...);
}

[[noreturn]] void FailCheck(const char* condition, const char* file, int line, const std::string& detail);

}  // namespace onnxcc

// An invariant of the compiler itself. Further arguments describe the failure.
#define ONNXCC_CHECK(condition, ...) \
  ((condition)                       \
       ? void()                      \
       : ::onnxcc::FailCheck(#condition, __FILE__, __LINE__, ::onnxcc::Cat("" __VA_OPT__(, ) __VA_ARGS__)))
