// Repeatable random inputs for a model that comes without data.
#pragma once

#include <cstdint>

#include "data/data_sets.h"

namespace onnxcc {

// Floats in [-1, 1), 8-bit integers over their range, and other integers 0 or 1, which suits indices and
// masks. Bounded dimensions are at their bounds, and caches are empty.
Arguments SeededArguments(const Model& model, uint64_t seed);

}  // namespace onnxcc
