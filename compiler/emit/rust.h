// A Rust module without `std` that calls the pair safely. Its arrays have the sizes that the bounds allow.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// Rust holds NAME_state_t and NAME_prepared_t as plain bytes, so it needs their sizes.
std::string EmitRust(const Unit& unit, int64_t state_bytes, int64_t prepared_bytes);

}  // namespace onnxcc
