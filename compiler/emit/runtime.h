// The part of runtime/ that a piece of generated code needs.
#pragma once

#include <string>
#include <string_view>

#include "target/target.h"

namespace onnxcc {

// The includes and definitions for the names of target/runtime_table.h that `code` uses. What the target's
// instruction set defines stands behind its feature test, with the portable version as the alternative.
std::string RuntimeFor(std::string_view code, const Target& target);

}  // namespace onnxcc
