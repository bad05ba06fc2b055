// What both toolchains do with the command of a C compiler.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "support/process.h"

namespace onnxcc {

inline constexpr std::string_view kStrict = "-std=c99 -pedantic -Wall -Wextra -Werror";

Command operator+(Command front, const Command& back);
bool HasFlag(const Command& command, std::string_view start);
bool NamesCore(const Command& cc);
Command Optimizing(const Command& cc);  // With -O2, unless it has a level.
// Fails with the command that installs `packages`.
void RequireProgram(const std::string& name, std::string_view packages);
// What the linker needs for the user's code. C files are compiled, and may include the generated header.
Command CompileLinked(const Command& cc, const Command& words, const std::filesystem::path& folder);

}  // namespace onnxcc
