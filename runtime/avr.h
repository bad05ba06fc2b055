/* 8-bit AVR, whose flash has addresses of its own, and whose C library lacks some functions of C99. */
#include <avr/pgmspace.h>
#include <math.h>

#define IN_FLASH PROGMEM

INLINE void copy_from_flash(void* to, const void* from, index_t count) { memcpy_P(to, from, (size_t)count); }

INLINE void element_from_flash(void* to, const void* from, size_t bytes) {
  if (bytes == 1) {
    *(uint8_t*)to = pgm_read_byte(from);
  } else if (bytes == 2) {
    const uint16_t word = pgm_read_word(from);
    memcpy(to, &word, sizeof word);
  } else if (bytes == 4) {
    const uint32_t word = pgm_read_dword(from);
    memcpy(to, &word, sizeof word);
  } else {
    memcpy_P(to, from, bytes);
  }
}

#define FROM_FLASH(type, element)                           \
  __extension__({                                           \
    type fetched;                                           \
    element_from_flash(&fetched, &(element), sizeof(type)); \
    fetched;                                                \
  })

/* The quotient takes back the rounding of 1 + x. */
static inline float own_log1p(float x) {
  const float sum = 1 + x;
  return sum == 1 ? x : isinf(sum) ? logf(sum) : logf(sum) * (x / (sum - 1));
}

#define log1pf own_log1p

static inline float own_expm1(float x) {
  const float power = expf(x);
  return power == 1 ? x : fabsf(x) < 1 ? (power - 1) * (x / logf(power)) : power - 1;
}

#define expm1f own_expm1

/* From 4,096 on, the 1 under the root does not count. */
static inline float own_asinh(float x) {
  const float size = fabsf(x);
  const float large = logf(size) + 0.693147181f;
  return copysignf(size > 4096 ? large : own_log1p(size + size * size / (1 + sqrtf(1 + size * size))), x);
}

#define asinhf own_asinh

static inline float own_acosh(float x) {
  return x > 4096 ? logf(x) + 0.693147181f : x < 1 ? NAN : own_log1p(x - 1 + sqrtf((x - 1) * (x + 1)));
}

#define acoshf own_acosh

static inline float own_atanh(float x) {
  return copysignf(0.5f * own_log1p(2 * fabsf(x) / (1 - fabsf(x))), x);
}

#define atanhf own_atanh
