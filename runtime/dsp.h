/* Armv7E-M and later: the DSP instructions. They are written as assembly because GCC finds neither smlad nor
   the rotation of sxtb16 by itself, and as volatile so that the order that fits the registers is kept. */

INLINE int32_t i32_mul_high(int32_t a, int32_t b) {
  int32_t high;
  __asm__("smmul %0, %1, %2" : "=r"(high) : "r"(a), "r"(b));
  return high;
}

INLINE int32_t i32_mul_high_add(int32_t a, int32_t b, int32_t c) {
  int32_t high;
  __asm__("smmla %0, %1, %2, %3" : "=r"(high) : "r"(a), "r"(b), "r"(c));
  return high;
}

/* Every Cortex-M floating-point unit converts f16. */
INLINE float f16_decode(uint32_t code) {
#if defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'M'
  float x = f32_from_bits(code);
  __asm__("vcvtb.f32.f16 %0, %0" : "+t"(x));
  return x;
#endif
  return minifloat_decode(code, 5, 10, 15, 0);
}

INLINE uint32_t f16_from_f32(float x) {
#if defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'M'
  __asm__("vcvtb.f16.f32 %0, %0" : "+t"(x));
  return f32_to_bits(x) & 0xFFFF;
#endif
  return f16_in_software(x);
}

/* `a < b ? then : otherwise`. Where one of them is a constant, gcc would load it from flash each time. The
   comparison changes the flags of the floating-point unit, which gcc may be holding for one of its own. clang
   cannot be told that, so it gets plain C. */
INLINE float f32_if_less(float a, float b, float then, float otherwise) {
#if defined(__ARM_FP) && !defined(__clang__)
  __asm__("vcmp.f32 %1, %2\n\tvmrs APSR_nzcv, fpscr\n\tit mi\n\tvmovmi.f32 %0, %3"
          : "+t"(otherwise)
          : "t"(a), "t"(b), "t"(then)
          : "cc", "vfpcc");
  return otherwise;
#endif
  return f32_lt(a, b) ? then : otherwise;
}

INLINE float f32_min(float a, float b) { return f32_if_less(a, b, a, b); }

INLINE float f32_max(float a, float b) { return f32_if_less(b, a, a, b); }

/* The sum with 1.5 * 2^23 has no fraction. */
INLINE float f32_round_small(float x) {
#if defined(__ARM_FP)
  __asm__("vadd.f32 %0, %0, %1\n\tvsub.f32 %0, %0, %1" : "+&t"(x) : "t"(12582912.0f));
  return x;
#endif
  return f32_round(x);
}

/* The instruction saturates, and gives zero for NaN. */
INLINE int32_t i32_from_f32(float x, int32_t low, int32_t high) {
#if defined(__ARM_FP)
  __asm__("vcvt.s32.f32 %0, %0" : "+t"(x));
  const int32_t whole = (int32_t)f32_to_bits(x);
  if (low == -128 && high == 127) return saturate_i8(whole);
  if (low == 0 && high == 255) return saturate_u8(whole);
  return i32_min(high, i32_max(low, whole));
#endif
  return i32_by_comparisons(x, low, high);
}

/* On a Cortex-M4 a fused multiply-add takes three cycles, and this with its addition takes two. */
INLINE float f32_unfused_mul(float a, float b) {
#if defined(__ARM_FP)
  float product;
  __asm__ volatile("vmul.f32 %0, %1, %2" : "=t"(product) : "t"(a), "t"(b));
  return product;
#endif
  return a * b;
}

INLINE float f32_unfused_add(float a, float b) {
#if defined(__ARM_FP)
  __asm__ volatile("vadd.f32 %0, %0, %1" : "+t"(a) : "t"(b));
  return a;
#endif
  return a + b;
}

INLINE int32_t even_i8_pair(int32_t word) {
  int32_t pair;
  __asm__ volatile("sxtb16 %0, %1" : "=r"(pair) : "r"(word));
  return pair;
}

INLINE int32_t odd_i8_pair(int32_t word) {
  int32_t pair;
  __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
  return pair;
}

INLINE int32_t even_u8_pair(int32_t word) {
  int32_t pair;
  __asm__ volatile("uxtb16 %0, %1" : "=r"(pair) : "r"(word));
  return pair;
}

INLINE int32_t odd_u8_pair(int32_t word) {
  int32_t pair;
  __asm__ volatile("uxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
  return pair;
}

INLINE int32_t dual_mac(int32_t sum, int32_t x, int32_t w) {
  __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x), "r"(w));
  return sum;
}

INLINE int32_t dot_of_words(int32_t sum, i8x16 x, i8x16 w, int offset) {
  const int32_t a = load_unaligned_bytes(x.bytes + offset), word = load_aligned_bytes(w.bytes + offset);
  const int32_t b = w.left ? low_nibbles(word) : w.right ? high_nibbles(word) : word;
  sum = dual_mac(sum, even_i8_pair(a), even_i8_pair(b));
  return dual_mac(sum, odd_i8_pair(a), odd_i8_pair(b));
}

/* For code that is tuned for Helium, and built without it. */
INLINE int32_t dot_across_i8x16(int32_t sum, i8x16 x, i8x16 w) {
  const int32_t own = dot_of_words(dot_of_words(w.right ? 0 : sum, x, w, 0), x, w, 4);
  const int32_t all = dot_of_words(dot_of_words(own, x, w, 8), x, w, 12);
  return w.right ? i32_add(sum, i32_shift_right(all, w.right)) : all;
}
