// Reading and checking the values of options. A wrong one is a Fault::kUsage.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "support/text.h"

namespace onnxcc {

inline constexpr int64_t kMostBytes = int64_t{1} << 48;

// Returns `number`.
int64_t InRange(int64_t number, int64_t least, int64_t most = INT64_MAX);
int64_t ParseInteger(const std::string& text);
inline int64_t ParseCount(const std::string& text, int64_t least = 0) {
  return InRange(ParseInteger(text), least);
}
int64_t ParseBytes(const std::string& text);  // With K or M, if wanted.
double ParseAmount(const std::string& text);  // Finite and not negative.
size_t ParseChoice(const std::string& text, const Strings& choices);
Strings ParseList(const std::string& text);
// Splits NAME=VALUE at its last '=', since a tensor's name may hold one.
std::pair<std::string, std::string> ParseAssignment(const std::string& text);

}  // namespace onnxcc
