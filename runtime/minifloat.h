/* Floats narrower than 32 bits. The compiler's evaluator includes this file too. */
#include "float_bits.h"

/* A sign, e exponent bits and m fraction bits. `specials` is 0 for IEEE infinities and NaNs, 1 where all
   ones is the only NaN, 2 where negative zero is, and 3 where every code is a number. */
static inline float minifloat_decode(uint32_t code, int e, int m, int bias, int specials) {
  const uint32_t all = (1u << (e + m)) - 1, sign = (code >> (e + m) & 1u) << 31;
  const uint32_t exponent = (code & all) >> m, fraction = code & ((1u << m) - 1);
  if (specials == 0 && exponent == all >> m) return f32_from_bits(sign | 0x7F800000u | fraction << (23 - m));
  if (specials == 1 && (code & all) == all) return f32_from_bits(sign | 0x7FC00000u);
  if (specials == 2 && code == all + 1) return f32_from_bits(0x7FC00000u);
  if (exponent == 0 && bias != 127) {
    return (float)fraction * f32_from_bits(sign | (uint32_t)(128 - bias - m) << 23);
  }
  return f32_from_bits(sign | (exponent + (uint32_t)(127 - bias)) << 23 | fraction << (23 - m));
}

/* Rounds to nearest even. */
static inline uint32_t minifloat_encode(double x, int e, int m, int bias, int specials) {
  const uint64_t bits = f64_to_bits(x), one = 1, significand = (bits & ((one << 52) - 1)) | one << 52;
  const uint32_t all = (1u << (e + m)) - 1, sign = (uint32_t)(bits >> 63) << (e + m);
  const uint32_t largest = specials == 0 ? (all >> m << m) - 1 : specials == 1 ? all - 1 : all;
  const int exponent = (int)(bits >> 52 & 0x7FF) - 1023 + bias;
  const int dropped = 52 - m + (exponent < 1 ? 1 - exponent : 0);
  uint32_t code = 0;
  if (f64_is_nan(x))
    return specials >= 2 ? all + 1 : sign | (specials == 1 ? all : (largest + 1) | 1u << (m - 1));
  if (dropped < 54) {
    code = (uint32_t)((significand + (one << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped);
  }
  if (exponent > 1) code += (uint32_t)(exponent - 1) << m;
  if (code > largest) return specials == 2 ? all + 1 : sign | (specials == 3 ? largest : largest + 1);
  return specials == 2 && code == 0 ? 0 : sign | code;
}

static inline float f16_decode(uint32_t code) { return minifloat_decode(code, 5, 10, 15, 0); }

static inline uint32_t f16_encode(double x) { return minifloat_encode(x, 5, 10, 15, 0); }

static inline float bf16_decode(uint32_t code) { return f32_from_bits(code << 16); }

static inline uint32_t bf16_encode(double x) { return minifloat_encode(x, 8, 7, 127, 0); }

static inline float f8e4m3fn_decode(uint32_t code) { return minifloat_decode(code, 4, 3, 7, 1); }

static inline uint32_t f8e4m3fn_encode(double x) { return minifloat_encode(x, 4, 3, 7, 1); }

static inline float f8e4m3fnuz_decode(uint32_t code) { return minifloat_decode(code, 4, 3, 8, 2); }

static inline uint32_t f8e4m3fnuz_encode(double x) { return minifloat_encode(x, 4, 3, 8, 2); }

static inline float f8e5m2_decode(uint32_t code) { return minifloat_decode(code, 5, 2, 15, 0); }

static inline uint32_t f8e5m2_encode(double x) { return minifloat_encode(x, 5, 2, 15, 0); }

static inline float f8e5m2fnuz_decode(uint32_t code) { return minifloat_decode(code, 5, 2, 16, 2); }

static inline uint32_t f8e5m2fnuz_encode(double x) { return minifloat_encode(x, 5, 2, 16, 2); }

static inline float f4e2m1_decode(uint32_t code) { return minifloat_decode(code, 2, 1, 1, 3); }

static inline uint32_t f4e2m1_encode(double x) { return minifloat_encode(x, 2, 1, 1, 3); }

static inline float f6e2m3_decode(uint32_t code) { return minifloat_decode(code, 2, 3, 1, 3); }

static inline uint32_t f6e2m3_encode(double x) { return minifloat_encode(x, 2, 3, 1, 3); }

static inline float f6e3m2_decode(uint32_t code) { return minifloat_decode(code, 3, 2, 3, 3); }

static inline uint32_t f6e3m2_encode(double x) { return minifloat_encode(x, 3, 2, 3, 3); }

static inline float f8e8m0_decode(uint32_t code) {
  return f32_from_bits(code == 255 ? 0x7FC00000u : code == 0 ? 0x00400000u : code << 23);
}

/* The nearest power of two to the magnitude, ties going up. */
static inline uint32_t f8e8m0_encode(double x) {
  const int exponent = (int)(((f64_to_bits(x) >> 51 & 0xFFF) + 1) >> 1) - 1023 + 127;
  return exponent < 0 ? 0 : exponent > 254 ? 255 : (uint32_t)exponent;
}
