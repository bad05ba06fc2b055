// What the toolchains do with the command of a C compiler.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "support/process.h"
#include "target/target.h"
#include "tools/toolchain.h"

namespace onnxcc {

// The flags under which generated code must build.
inline constexpr std::string_view kStrict = "-std=c99 -pedantic -Wall -Wextra -Werror";
// The advice for a model that does not fit an emulated board.
inline constexpr std::string_view kCheckOnThisMachine = "check the same code on this machine with --cc cc";

Command operator+(Command front, const Command& back);
// Whether a word of the command begins with `start`.
bool HasFlag(const Command& command, std::string_view start);
// Adds -O2, unless `cc` sets a level.
Command Optimizing(const Command& cc);
// With the flags of the target, less those that `cc` sets otherwise. A `cc` that names a core stays as it is.
Command WithTargetFlags(const Command& cc, const Target& target);
// Whether the preprocessor condition holds under `cc`.
bool Offers(const Command& cc, std::string_view feature_test);
// What to tell the user if `cc` does not build the code for the target's whole instruction set.
std::optional<std::string> FallbackNote(const Command& cc, const Target& target);
// If the program is missing, this fails and names the command that installs `packages`.
void RequireProgram(const std::string& name, std::string_view packages);
// Compiles `stem`.c in `folder` and returns the object. Each function and array gets a section of its own, so
// that the linker can drop those that nothing uses.
std::filesystem::path CompileInSections(const Command& cc, const std::filesystem::path& folder,
                                        const std::string& stem);
// What the linker needs for the user's code. C files are compiled, and may include the generated header.
Command CompileLinked(const Command& cc, const Command& words, const std::filesystem::path& folder);
// What remains when `linker`, which names the objects, keeps only `entries` and what they need.
Footprint LinkAlone(const Command& linker, const Command& entries, const std::string& size_program,
                    const std::filesystem::path& folder);

}  // namespace onnxcc
