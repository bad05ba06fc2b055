// Regular expressions in RE2's syntax, compiled to tables.
#pragma once

#include <cstdint>
#include <string>

#include "ir/tensor.h"

namespace onnxcc {

// Reads UTF-8 a byte at a time, up to a zero byte. It then stays in kMatched if the whole text matched. To
// find a match inside a text, begin in one of `starts` and consult `accepts` before each step.
struct Automaton {
  static constexpr int64_t kFailed = 0;
  static constexpr int64_t kMatched = 1;
  static constexpr int64_t kStart = 2;

  Tensor classes;  // u8[256]: the bytes of a class lead to the same states.
  Tensor next;     // u16[state, class]
  Tensor starts;   // u16[class]: the first state after a byte of this class. After a zero byte it is kStart.
  Tensor accepts;  // bool[state, class]: whether what was read is a match, if a byte of this class follows.
};

Automaton CompileRegex(const std::string& pattern);

}  // namespace onnxcc
