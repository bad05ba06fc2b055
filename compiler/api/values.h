// Reading and checking the values of options. A wrong one is a Fault::kUsage.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "support/text.h"

namespace onnxcc {

inline constexpr int64_t kMostBytes = int64_t{1} << 48;

// Returns `number` if it lies in the range.
int64_t InRange(int64_t number, int64_t least, int64_t most = INT64_MAX);
int64_t ParseInteger(const std::string& text);
inline int64_t ParseCount(const std::string& text, int64_t least = 0) {
  return InRange(ParseInteger(text), least);
}
// A size such as "1500", "64K" or "1.5MB". The units are powers of 1024.
int64_t ParseBytes(const std::string& text);
// A finite number that is not negative.
double ParseAmount(const std::string& text);

// The position of `text` among `choices`. The error for any other word suggests the nearest.
size_t ParseChoice(const std::string& text, const Strings& choices);
// The value that `text` names.
template <typename T>
T ParseNamed(const std::string& text, const std::vector<std::pair<std::string, T>>& choices) {
  Strings names;
  for (const auto& choice : choices) names.push_back(choice.first);
  return choices[ParseChoice(text, names)].second;
}

// The items between commas, of which there must be at least one.
Strings ParseList(const std::string& text);
// Splits NAME=VALUE at its last '=', since a tensor's name may hold one.
std::pair<std::string, std::string> ParseAssignment(const std::string& text);

}  // namespace onnxcc
