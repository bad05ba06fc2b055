/* x86 with SSE2, which every 64-bit processor has. Assembly is written as {AT&T|Intel}, since -masm chooses
   the syntax. */
#include <emmintrin.h>

typedef __m128 f32x4;

typedef __m128i i32x4;

/* An intrinsic of the operands a and b. Under FINITE_MATH it is its instruction instead, since a compiler
   would swap the operands, invert the test or divide by an estimate. */
#if FINITE_MATH
#define SSE_EXACTLY(instruction, intrinsic)                   \
  __asm__(instruction " {%1, %0|%0, %1}" : "+x"(a) : "x"(b)); \
  return a
#else
#define SSE_EXACTLY(instruction, intrinsic) return intrinsic(a, b)
#endif

INLINE f32x4 f32x4_splat(float a) { return _mm_set1_ps(a); }

INLINE i32x4 i32x4_splat(int32_t a) { return _mm_set1_epi32(a); }

INLINE i32x4 i32x4_from_lanes(const int32_t* a) { return _mm_setr_epi32(a[0], a[1], a[2], a[3]); }

INLINE f32x4 f32x4_load(const float* from) { return _mm_loadu_ps(from); }

INLINE void f32x4_store(float* to, f32x4 a) { _mm_storeu_ps(to, a); }

INLINE f32x4 f32x4_add(f32x4 a, f32x4 b) { return _mm_add_ps(a, b); }

INLINE f32x4 f32x4_sub(f32x4 a, f32x4 b) { return _mm_sub_ps(a, b); }

INLINE f32x4 f32x4_mul(f32x4 a, f32x4 b) { return _mm_mul_ps(a, b); }

INLINE f32x4 f32x4_fma(f32x4 a, f32x4 b, f32x4 c) { return _mm_add_ps(_mm_mul_ps(a, b), c); }

INLINE f32x4 f32x4_div(f32x4 a, f32x4 b) { SSE_EXACTLY("divps", _mm_div_ps); }

INLINE f32x4 f32x4_min(f32x4 a, f32x4 b) { SSE_EXACTLY("minps", _mm_min_ps); }

INLINE f32x4 f32x4_max(f32x4 a, f32x4 b) { SSE_EXACTLY("maxps", _mm_max_ps); }

INLINE f32x4 f32x4_sqrt(f32x4 a) {
#if FINITE_MATH
  __asm__("sqrtps %0, %0" : "+x"(a));
  return a;
#else
  return _mm_sqrt_ps(a);
#endif
}

INLINE f32x4 f32x4_bitcast(i32x4 a) {
  FORGET("+x", a);
  return _mm_castsi128_ps(a);
}

INLINE i32x4 i32x4_bitcast(f32x4 a) {
  FORGET("+x", a);
  return _mm_castps_si128(a);
}

INLINE f32x4 f32x4_convert(i32x4 a) { return _mm_cvtepi32_ps(a); }

INLINE i32x4 i32x4_truncate(f32x4 a) { return _mm_cvttps_epi32(a); }

/* From 2^23 on, a float has no fraction. */
INLINE f32x4 f32x4_round(f32x4 a) {
  const i32x4 sign = i32x4_and(i32x4_bitcast(a), i32x4_splat(INT32_MIN));
  const f32x4 whole = f32x4_bitcast(i32x4_or(i32x4_bitcast(f32x4_convert(_mm_cvtps_epi32(a))), sign));
  return f32x4_select(f32x4_lt(f32x4_abs(a), f32x4_splat(8388608.0f)), whole, a);
}

INLINE f32x4 f32x4_lt_mask(f32x4 a, f32x4 b) { SSE_EXACTLY("cmpltps", _mm_cmplt_ps); }

INLINE i32x4 f32x4_lt(f32x4 a, f32x4 b) { return i32x4_bitcast(f32x4_lt_mask(a, b)); }

INLINE f32x4 f32x4_le_mask(f32x4 a, f32x4 b) { SSE_EXACTLY("cmpleps", _mm_cmple_ps); }

INLINE i32x4 f32x4_le(f32x4 a, f32x4 b) { return i32x4_bitcast(f32x4_le_mask(a, b)); }

INLINE f32x4 f32x4_eq_mask(f32x4 a, f32x4 b) { SSE_EXACTLY("cmpeqps", _mm_cmpeq_ps); }

INLINE i32x4 f32x4_eq(f32x4 a, f32x4 b) { return i32x4_bitcast(f32x4_eq_mask(a, b)); }

INLINE i32x4 i32x4_add(i32x4 a, i32x4 b) { return _mm_add_epi32(a, b); }

INLINE i32x4 i32x4_sub(i32x4 a, i32x4 b) { return _mm_sub_epi32(a, b); }

INLINE i32x4 i32x4_and(i32x4 a, i32x4 b) { return _mm_and_si128(a, b); }

INLINE i32x4 i32x4_or(i32x4 a, i32x4 b) { return _mm_or_si128(a, b); }

INLINE i32x4 i32x4_xor(i32x4 a, i32x4 b) { return _mm_xor_si128(a, b); }

INLINE i32x4 i32x4_lt(i32x4 a, i32x4 b) { return _mm_cmplt_epi32(a, b); }

INLINE i32x4 i32x4_eq(i32x4 a, i32x4 b) { return _mm_cmpeq_epi32(a, b); }

INLINE i32x4 i32x4_min(i32x4 a, i32x4 b) { return i32x4_select(i32x4_lt(a, b), a, b); }

INLINE i32x4 i32x4_max(i32x4 a, i32x4 b) { return i32x4_select(i32x4_lt(b, a), a, b); }

INLINE int i32x4_any(i32x4 mask) { return _mm_movemask_epi8(mask) != 0; }

INLINE i32x4 i32x4_zip_low(i32x4 a, i32x4 b) { return _mm_unpacklo_epi32(a, b); }

INLINE i32x4 i32x4_zip_high(i32x4 a, i32x4 b) { return _mm_unpackhi_epi32(a, b); }

INLINE i32x4 i32x4_evens(i32x4 a, i32x4 b) {
  return i32x4_bitcast(_mm_shuffle_ps(f32x4_bitcast(a), f32x4_bitcast(b), 0x88));
}

INLINE i32x4 i32x4_odds(i32x4 a, i32x4 b) {
  return i32x4_bitcast(_mm_shuffle_ps(f32x4_bitcast(a), f32x4_bitcast(b), 0xDD));
}

/* The unsigned 64-bit products of the low two lanes. */
INLINE i32x4 low_products(i32x4 a, i32x4 b) {
  return _mm_mul_epu32(i32x4_zip_low(a, a), i32x4_zip_low(b, b));
}

INLINE i32x4 high_products(i32x4 a, i32x4 b) {
  return _mm_mul_epu32(i32x4_zip_high(a, a), i32x4_zip_high(b, b));
}

INLINE i32x4 i32x4_mul(i32x4 a, i32x4 b) { return i32x4_evens(low_products(a, b), high_products(a, b)); }

/* Read as unsigned, a negative factor adds the other one to the upper half. */
INLINE i32x4 i32x4_mul_high(i32x4 a, i32x4 b) {
  const i32x4 excess = i32x4_add(i32x4_and(_mm_srai_epi32(a, 31), b), i32x4_and(_mm_srai_epi32(b, 31), a));
  return i32x4_sub(i32x4_odds(low_products(a, b), high_products(a, b)), excess);
}

INLINE i32x4 i32x4_shift_left_by(i32x4 a, int count) { return _mm_slli_epi32(a, count); }

INLINE i32x4 i32x4_shift_right_by(i32x4 a, int count) { return _mm_srai_epi32(a, count); }

INLINE i32x4 i32x4_load(const void* from, int format) {
  const i32x4 zero = _mm_setzero_si128();
  i32x4 a;
  if (format == AS_32) return _mm_loadu_si128((const __m128i*)from);
  a = size_of(format) == 1 ? _mm_cvtsi32_si128(load_word(from)) : _mm_loadl_epi64((const __m128i*)from);
  if (format == AS_U8) return _mm_unpacklo_epi16(_mm_unpacklo_epi8(a, zero), zero);
  if (format == AS_U16) return _mm_unpacklo_epi16(a, zero);
  if (format == AS_I8) a = _mm_unpacklo_epi8(a, a);
  return _mm_srai_epi32(_mm_unpacklo_epi16(a, a), format == AS_I8 ? 24 : 16);
}

/* Packing saturates, so the lanes are first brought into range. */
INLINE void i32x4_store(void* to, i32x4 a, int format) {
  if (format == AS_32) {
    _mm_storeu_si128((__m128i*)to, a);
  } else {
    const int unused = 32 - 8 * size_of(format);
    const i32x4 low = _mm_srai_epi32(_mm_slli_epi32(a, unused), unused), halves = _mm_packs_epi32(low, low);
    const int32_t bytes = _mm_cvtsi128_si32(_mm_packs_epi16(halves, halves));
    if (size_of(format) == 1) memcpy(to, &bytes, 4);
    if (size_of(format) == 2) _mm_storel_epi64((__m128i*)to, halves);
  }
}

INLINE float f32x4_sum(f32x4 a) {
  a = f32x4_add(a, _mm_movehl_ps(a, a));
  return _mm_cvtss_f32(f32x4_add(a, _mm_shuffle_ps(a, a, 1)));
}

INLINE i32x4 dot_i16x8(i32x4 sum, i32x4 a, i32x4 b) {
#if defined(__GNUC__) && !defined(__clang__) && !defined(__AVX__)
  /* With intrinsics, GCC makes all the products first, and spills the sums. */
  __asm__("pmaddwd {%2, %1|%1, %2}\n\tpaddd {%1, %0|%0, %1}" : "+x"(sum), "+&x"(a) : "x"(b));
  return sum;
#else
  return i32x4_add(sum, _mm_madd_epi16(a, b));
#endif
}

INLINE i32x4 i32x4_fma16(i32x4 a, i32x4 b, i32x4 c) {
  return dot_i16x8(c, a, i32x4_and(b, i32x4_splat(0xFFFF)));
}

INLINE i32x4 i32x4_even_bytes(i32x4 a) { return _mm_srai_epi16(_mm_slli_epi16(a, 8), 8); }

INLINE i32x4 i32x4_odd_bytes(i32x4 a) { return _mm_srai_epi16(a, 8); }

INLINE i32x4 i32x4_swap_middles(i32x4 a) { return _mm_shufflehi_epi16(_mm_shufflelo_epi16(a, 0xD8), 0xD8); }

typedef __m128d f64x4_half;

INLINE f64x4_half f64x4_half_splat(double a) { return _mm_set1_pd(a); }

INLINE f64x4_half f64x4_half_from_words(i32x4 a) {
  FORGET("+x", a);
  return _mm_castsi128_pd(a);
}

INLINE i32x4 f64x4_half_words(f64x4_half a) {
  FORGET("+x", a);
  return _mm_castpd_si128(a);
}

INLINE f64x4_half f64x4_half_add(f64x4_half a, f64x4_half b) { return _mm_add_pd(a, b); }

INLINE f64x4_half f64x4_half_sub(f64x4_half a, f64x4_half b) { return _mm_sub_pd(a, b); }

INLINE f64x4_half f64x4_half_mul(f64x4_half a, f64x4_half b) { return _mm_mul_pd(a, b); }

INLINE f64x4_half f64x4_half_fma(f64x4_half a, f64x4_half b, f64x4_half c) {
  return _mm_add_pd(_mm_mul_pd(a, b), c);
}

INLINE f64x4_half f64x4_half_div(f64x4_half a, f64x4_half b) { SSE_EXACTLY("divpd", _mm_div_pd); }

INLINE f64x4_half f64x4_half_sqrt(f64x4_half a) { return _mm_sqrt_pd(a); }

INLINE f64x4_half f64x4_lt_mask(f64x4_half a, f64x4_half b) { SSE_EXACTLY("cmpltpd", _mm_cmplt_pd); }

INLINE i32x4 f64x4_half_lt(f64x4_half a, f64x4_half b) { return f64x4_half_words(f64x4_lt_mask(a, b)); }

INLINE f64x4_half f64x4_eq_mask(f64x4_half a, f64x4_half b) { SSE_EXACTLY("cmpeqpd", _mm_cmpeq_pd); }

INLINE i32x4 f64x4_half_eq(f64x4_half a, f64x4_half b) { return f64x4_half_words(f64x4_eq_mask(a, b)); }

INLINE f64x4 f64x4_from_f32(f32x4 a) { return f64x4_of(_mm_cvtps_pd(a), _mm_cvtps_pd(_mm_movehl_ps(a, a))); }

INLINE f32x4 f32x4_from_f64(f64x4 a) { return _mm_movelh_ps(_mm_cvtpd_ps(a.low), _mm_cvtpd_ps(a.high)); }
