/* The bits of floats, which tell the truth whatever the C compiler has been allowed to assume. The compiler's
   evaluator includes this file too. */
#include <stdint.h>
#include <string.h>

/* This code relies on NaNs, infinities and the order of its operations, so the pragmas withdraw what they can
   of -ffast-math. FINITE_MATH says that the compiler may still assume that there are no NaNs and infinities:
   clang has no pragma against that on Arm, and gcc's does not reach the comparisons of x86. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__ && \
    (defined(__clang__) || defined(__x86_64__) || defined(__i386__))
#define FINITE_MATH 1
#else
#define FINITE_MATH 0
#endif
#if defined(__clang__)
#if __clang_major__ >= 13
#pragma clang fp reassociate(off)
#endif
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#elif defined(__GNUC__) && \
    (__FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__))
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math")
#pragma GCC optimize("no-finite-math-only", "signed-zeros")
#endif

/* Makes such a compiler forget what it knows about a variable. It costs no instruction. */
#if FINITE_MATH
#define FORGET(constraint, variable) __asm__("" : constraint(variable))
#else
#define FORGET(constraint, variable) (void)0
#endif

static inline float f32_from_bits(uint32_t bits) {
  float x;
  FORGET("+r", bits);
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline double f64_from_bits(uint64_t bits) {
  double x;
  FORGET("+r", bits);
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline uint32_t f32_to_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
#if FINITE_MATH
  if (!__builtin_constant_p(bits)) FORGET("+r", bits);
#endif
  return bits;
}

static inline uint64_t f64_to_bits(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
#if FINITE_MATH
  if (!__builtin_constant_p(bits)) FORGET("+r", bits);
#endif
  return bits;
}

static inline int f32_is_nan(float x) {
  return FINITE_MATH ? (f32_to_bits(x) & 0x7FFFFFFFu) > 0x7F800000u : x != x;
}

static inline int f64_is_nan(double x) {
  return FINITE_MATH ? f64_to_bits(x) << 1 > UINT64_C(0x7FF) << 53 : x != x;
}
