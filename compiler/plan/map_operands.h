// Copies of the operands of an elementwise formula that let vectors load them, and not gather them. The mean
// of each group of four channels, for one, is spread over the channels:
//
//   %x[y, x, c] - %mean[c / 4]    becomes    %x[y, x, c] - %spread[c]
#pragma once

#include <optional>

#include "plan/tiling.h"

namespace onnxcc {

// The same tensor from such copies, or nothing if the map needs none.
std::optional<Values> WithOperandsForVectors(const Node& map, const Target& target,
                                             const TilingLimits& limits);

}  // namespace onnxcc
