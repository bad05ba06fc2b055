// Integer arithmetic. Unlike C's `/`, FloorDiv always rounds down and CeilDiv always up, whatever the signs.
#pragma once

#include <cstdint>

namespace onnxcc {

constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
constexpr int64_t FloorMod(int64_t a, int64_t b) { return a - FloorDiv(a, b) * b; }
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return -FloorDiv(-a, b); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// Converts a count for use in an estimate, where it meets fractional costs.
constexpr double Real(int64_t count) { return static_cast<double>(count); }

// Rounds a tile size or an unroll factor down so that it leaves no remainder: the greatest divisor of `n` in
// (wanted / 2, wanted], or `wanted` itself if there is none.
constexpr int64_t NearDivisor(int64_t n, int64_t wanted) {
  for (int64_t divisor = wanted; 2 * divisor > wanted; --divisor) {
    if (n % divisor == 0) return divisor;
  }
  return wanted;
}

}  // namespace onnxcc
