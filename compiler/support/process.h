// Running other programs. No shell is involved, so a path may hold any character.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

using Command = std::vector<std::string>;  // A program and its arguments.

// Splits at spaces outside of quotes: `cc -I"my files"` has two words.
Command SplitCommand(std::string_view text);

// Looks a bare name up in PATH.
std::optional<std::filesystem::path> FindProgram(const std::string& name);

struct Finished {
  int status = 0;      // The exit status, or 128 plus the signal that ended it.
  std::string output;  // Standard output and standard error, without the lines that a reader took.
};

// Sees each line of a program's output as it comes, and returns whether it has taken it.
using LineReader = std::function<bool(std::string_view line)>;

// Runs `command` in `folder`, or else in the current one, and waits for it. Fault::kTool if it cannot start.
Finished RunProcess(const Command& command, const std::filesystem::path& folder = {},
                    const LineReader& reader = nullptr);

// Like RunProcess(), but returns the output. Any status other than 0 is a Fault::kTool that quotes it.
std::string RunTool(const Command& command, const std::filesystem::path& folder = {},
                    const LineReader& reader = nullptr);

}  // namespace onnxcc
