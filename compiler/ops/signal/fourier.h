// The discrete Fourier transform in O(n log n).
#pragma once

#include "ir/graph.h"

namespace onnxcc {

enum class Turn : int8_t { kForward = -1, kBackward = 1 };  // The sign of the exponent.

// What to save where only the run knows n. The fast algorithm then takes ten times the memory of the
// definition.
enum class Saving : uint8_t { kTime, kRam };

// From [signals, 1 or 2, n], real or complex, to [signals, 2, n]. Neither direction divides by n.
Value Fourier(Value x, Turn turn, Saving saving = Saving::kTime);

}  // namespace onnxcc
