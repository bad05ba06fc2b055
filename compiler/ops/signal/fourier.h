// The discrete Fourier transform in O(n log n).
#pragma once

#include "ir/graph.h"

namespace onnxcc {

enum class Turn : int8_t { kForward = -1, kBackward = 1 };  // The sign of the exponent.

// From [signals, 1 or 2, n], real or complex, to [signals, 2, n]. Neither direction divides by n. Where only
// the run knows n, the fast algorithm takes ten times the memory, so `spares_ram` picks the quadratic
// definition.
Value Fourier(Value x, Turn turn, bool spares_ram = false);

}  // namespace onnxcc
