// Integer arithmetic. Division rounds one way whatever the signs.
#pragma once

#include <cstdint>

namespace onnxcc {

constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
constexpr int64_t FloorMod(int64_t a, int64_t b) { return a - FloorDiv(a, b) * b; }
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return -FloorDiv(-a, b); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// For estimates, which mix counts with costs.
constexpr double Real(int64_t count) { return static_cast<double>(count); }

// The greatest divisor of `n` up to `wanted`, if one is more than half of that. Otherwise `wanted`.
constexpr int64_t NearDivisor(int64_t n, int64_t wanted) {
  for (int64_t divisor = wanted; 2 * divisor > wanted; --divisor) {
    if (n % divisor == 0) return divisor;
  }
  return wanted;
}

}  // namespace onnxcc
