// Reading the values of options. A wrong one is a Fault::kUsage.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "cli/parser.h"

namespace onnxcc {

int64_t ParseCount(const std::string& text, int64_t least = 0, int64_t most = INT64_MAX);
int64_t ParseBytes(const std::string& text);  // With K or M, if wanted.
double ParseAmount(const std::string& text);  // Finite and not negative.
size_t ParseChoice(const std::string& text, const Strings& choices);
Strings ParseList(const std::string& text);
// Splits NAME=VALUE at its last '=', since a tensor's name may hold one.
std::pair<std::string, std::string> ParseAssignment(const std::string& text);

}  // namespace onnxcc
