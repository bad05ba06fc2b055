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

INLINE int32_t saturate_i8(int32_t a) {
  __asm__("ssat %0, #8, %1" : "=r"(a) : "r"(a));
  return a;
}

INLINE int32_t saturate_u8(int32_t a) {
  __asm__("usat %0, #8, %1" : "=r"(a) : "r"(a));
  return a;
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

/* Hides where a pointer came from, so that loads stay relative to it. */
INLINE void* cursor(const void* at) {
  __asm__ volatile("" : "+r"(at));
  return (void*)(uintptr_t)at;
}

typedef int64_t __attribute__((may_alias)) word_pair;

/* Four 16-bit numbers in two registers. */
typedef struct {
  int32_t first, second;
} i16x4;

typedef i16x4 i8x4;

typedef i16x4 u8x4;

/* Loads the word at `from` and unpacks it into r: bytes 0 and 2, then 1 and 3. */
#define LOAD_AND_WIDEN(extend, r, from)                                           \
  __asm__ volatile("ldr %1, %2\n\t" extend " %0, %1\n\t" extend " %1, %1, ror #8" \
                   : "=r"((r).first), "=r"((r).second)                            \
                   : "m"(*(const char(*)[4])(from)))

/* gcc would copy the bytes through the stack for load_word. */
INLINE int32_t load_word_by_bytes(const void* from) {
  const uint8_t* byte = (const uint8_t*)from;
  return (int32_t)(byte[0] | (uint32_t)byte[1] << 8 | (uint32_t)byte[2] << 16 | (uint32_t)byte[3] << 24);
}

/* The same for any address, from which the core may be unable to load a word. */
#if defined(__ARM_FEATURE_UNALIGNED)
#define WIDEN_UNALIGNED LOAD_AND_WIDEN
#else
#define WIDEN_UNALIGNED(extend, r, from)                         \
  __asm__ volatile(extend " %0, %1\n\t" extend " %1, %1, ror #8" \
                   : "=r"((r).first), "=r"((r).second)           \
                   : "1"(load_word_by_bytes(from)))
#endif

/* Packed weights are aligned to four bytes. */
INLINE i16x4 widen_weights(const void* from) {
  i16x4 r;
  LOAD_AND_WIDEN("sxtb16", r, from);
  return r;
}

INLINE i16x4 widen_signed(const void* from) {
  i16x4 r;
  WIDEN_UNALIGNED("sxtb16", r, from);
  return r;
}

INLINE int32_t dot_i16x4(int32_t sum, i16x4 x, i16x4 w) {
  __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.first), "r"(w.first));
  __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.second), "r"(w.second));
  return sum;
}

/* The panel is aligned to four bytes. */
INLINE i16x4 dot_i16x4_activations(const void* from) {
  i16x4 r;
  __asm__ volatile("ldrd %0, %1, %2" : "=r"(r.first), "=r"(r.second) : "m"(*(const word_pair*)from));
  return r;
}

INLINE i16x4 dot_i16x4_weights(const void* from) { return widen_weights(from); }

INLINE int32_t dot_i8x4(int32_t sum, i8x4 x, i8x4 w) { return dot_i16x4(sum, x, w); }

INLINE i8x4 dot_i8x4_activations(const void* from) { return widen_signed(from); }

INLINE i8x4 dot_i8x4_weights(const void* from) { return widen_weights(from); }

INLINE int32_t dot_u8x4(int32_t sum, u8x4 x, u8x4 w) { return dot_i16x4(sum, x, w); }

INLINE u8x4 dot_u8x4_activations(const void* from) {
  u8x4 r;
  WIDEN_UNALIGNED("uxtb16", r, from);
  return r;
}

INLINE u8x4 dot_u8x4_weights(const void* from) { return widen_weights(from); }

/* For code that is tuned for Helium, and built without it. */
INLINE int32_t dot_across_i8x16(int32_t sum, i8x16 x, i8x16 w) {
  const char *a = (const char*)x, *b = (const char*)w;
  sum = dot_i16x4(sum, widen_signed(a), widen_weights(b));
  sum = dot_i16x4(sum, widen_signed(a + 4), widen_weights(b + 4));
  sum = dot_i16x4(sum, widen_signed(a + 8), widen_weights(b + 8));
  return dot_i16x4(sum, widen_signed(a + 12), widen_weights(b + 12));
}
