// A Rust module without `std` that calls the pair safely. Its arrays have the sizes that the bounds allow.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// The last two are the sizes of NAME_state_t and NAME_prepared_t.
std::string EmitRust(const Unit& unit, int64_t state_bytes, int64_t prepared_bytes);

}  // namespace onnxcc
