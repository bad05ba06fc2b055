// Regular expressions in RE2's syntax, compiled to tables.
#pragma once

#include <cstdint>
#include <string>

#include "ir/tensor.h"

namespace onnxcc {

// Reads UTF-8 a byte at a time, up to a zero byte. It then stays in kMatched if the whole text matched.
struct Automaton {
  static constexpr int64_t kFailed = 0;
  static constexpr int64_t kMatched = 1;
  static constexpr int64_t kStart = 2;

  Tensor classes;  // u8[256]: the bytes of a class lead to the same states.
  Tensor next;     // u16[state, class]
};

Automaton CompileRegex(const std::string& pattern);

}  // namespace onnxcc
