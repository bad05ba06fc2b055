// The part of runtime/ that a piece of generated code needs.
#pragma once

#include <string>
#include <string_view>

#include "support/text.h"
#include "target/target.h"

namespace onnxcc {

// The includes and definitions for the names of target/runtime_table.h that `code` uses. What the target's
// instruction set defines stands behind its feature test, with the portable version as the alternative.
std::string RuntimeFor(std::string_view code, const Target& target);

// What the code of each variant but the last needs beyond RuntimeFor(code).
struct VariantRuntimes {
  Strings definitions;  // One for each variant. Each may use those of the slower variants after it.
  std::string ending;   // It undoes their renaming macros, and must follow the code of all those variants.
};
VariantRuntimes RuntimesOfVariants(std::string_view code, const Strings& variant_code, const Target& target);
// The includes for `code`, which is that of a variant with its runtime.
std::string IncludesOfVariant(std::string_view code, const Target& variant);

}  // namespace onnxcc
