/* x86 with AVX2 and FMA. Assembly is written as {AT&T|Intel}, since -masm chooses the syntax. */
#include <immintrin.h>

typedef __m256 f32x8;

typedef __m256i i32x8;

/* An intrinsic of the operands a and b. Under FINITE_MATH it is its instruction instead, since a compiler
   would swap the operands, invert the test or divide by an estimate, all of which mistreat NaNs and
   infinities. */
#if FINITE_MATH
#define EXACTLY(type, result, operands, instruction, intrinsic)                               \
  type r;                                                                                     \
  __asm__(instruction " {%2, %1, %0|%0, %1, %2}" : "=" result(r) : operands(a), operands(b)); \
  return r
#else
#define EXACTLY(type, result, operands, instruction, intrinsic) return intrinsic
#endif

#if defined(__F16C__)
#define HAS_F16C 1
#else
#define HAS_F16C 0
#endif

INLINE f32x8 f32x8_splat(float a) { return _mm256_set1_ps(a); }

INLINE i32x8 i32x8_splat(int32_t a) { return _mm256_set1_epi32(a); }

INLINE i32x8 i32x8_from_lanes(const int32_t* a) {
  return _mm256_setr_epi32(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

INLINE f32x8 f32x8_load(const float* from) { return _mm256_loadu_ps(from); }

/* Short of registers, GCC would load a weight again for each product. */
INLINE f32x8 f32x8_held(f32x8 a) {
#if defined(__GNUC__) && !defined(__clang__)
  __asm__("" : "+v"(a));
#endif
  return a;
}

INLINE void f32x8_store(float* to, f32x8 a) { _mm256_storeu_ps(to, a); }

INLINE f32x8 f32x8_add(f32x8 a, f32x8 b) { return _mm256_add_ps(a, b); }

INLINE f32x8 f32x8_sub(f32x8 a, f32x8 b) { return _mm256_sub_ps(a, b); }

INLINE f32x8 f32x8_mul(f32x8 a, f32x8 b) { return _mm256_mul_ps(a, b); }

INLINE f32x8 f32x8_div(f32x8 a, f32x8 b) { EXACTLY(f32x8, "v", "v", "vdivps", _mm256_div_ps(a, b)); }

INLINE f32x8 f32x8_min(f32x8 a, f32x8 b) { EXACTLY(f32x8, "v", "v", "vminps", _mm256_min_ps(a, b)); }

INLINE f32x8 f32x8_max(f32x8 a, f32x8 b) { EXACTLY(f32x8, "v", "v", "vmaxps", _mm256_max_ps(a, b)); }

INLINE f32x8 f32x8_fma(f32x8 a, f32x8 b, f32x8 c) { return _mm256_fmadd_ps(a, b, c); }

INLINE f32x8 f32x8_sqrt(f32x8 a) {
#if FINITE_MATH
  __asm__("vsqrtps %0, %0" : "+v"(a));
  return a;
#else
  return _mm256_sqrt_ps(a);
#endif
}

INLINE f32x8 f32x8_round(f32x8 a) {
  return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE f32x8 f32x8_bitcast(i32x8 a) {
  FORGET("+v", a);
  return _mm256_castsi256_ps(a);
}

INLINE f32x8 f32x8_convert(i32x8 a) { return _mm256_cvtepi32_ps(a); }

INLINE i32x8 i32x8_bitcast(f32x8 a) {
  FORGET("+v", a);
  return _mm256_castps_si256(a);
}

INLINE i32x8 i32x8_truncate(f32x8 a) { return _mm256_cvttps_epi32(a); }

INLINE i32x8 i32x8_mul(i32x8 a, i32x8 b) { return _mm256_mullo_epi32(a, b); }

INLINE i32x8 i32x8_shift_left(i32x8 a, i32x8 b) { return _mm256_sllv_epi32(a, b); }

INLINE i32x8 i32x8_shift_right(i32x8 a, i32x8 b) { return _mm256_srav_epi32(a, b); }

INLINE i32x8 i32x8_shift_left_by(i32x8 a, int count) { return _mm256_slli_epi32(a, count); }

INLINE i32x8 i32x8_shift_right_by(i32x8 a, int count) { return _mm256_srai_epi32(a, count); }

INLINE i32x8 i32x8_add(i32x8 a, i32x8 b) { return _mm256_add_epi32(a, b); }

INLINE i32x8 i32x8_sub(i32x8 a, i32x8 b) { return _mm256_sub_epi32(a, b); }

INLINE i32x8 i32x8_min(i32x8 a, i32x8 b) { return _mm256_min_epi32(a, b); }

INLINE i32x8 i32x8_max(i32x8 a, i32x8 b) { return _mm256_max_epi32(a, b); }

INLINE i32x8 i32x8_and(i32x8 a, i32x8 b) { return _mm256_and_si256(a, b); }

INLINE i32x8 i32x8_or(i32x8 a, i32x8 b) { return _mm256_or_si256(a, b); }

INLINE i32x8 i32x8_xor(i32x8 a, i32x8 b) { return _mm256_xor_si256(a, b); }

INLINE i32x8 f32x8_lt(f32x8 a, f32x8 b) {
  EXACTLY(i32x8, "x", "x", "vcmplt_oqps", i32x8_bitcast(_mm256_cmp_ps(a, b, _CMP_LT_OQ)));
}

INLINE i32x8 f32x8_le(f32x8 a, f32x8 b) {
  EXACTLY(i32x8, "x", "x", "vcmple_oqps", i32x8_bitcast(_mm256_cmp_ps(a, b, _CMP_LE_OQ)));
}

INLINE i32x8 f32x8_eq(f32x8 a, f32x8 b) {
  EXACTLY(i32x8, "x", "x", "vcmpeqps", i32x8_bitcast(_mm256_cmp_ps(a, b, _CMP_EQ_OQ)));
}

INLINE i32x8 i32x8_lt(i32x8 a, i32x8 b) { return _mm256_cmpgt_epi32(b, a); }

INLINE i32x8 i32x8_eq(i32x8 a, i32x8 b) { return _mm256_cmpeq_epi32(a, b); }

INLINE f32x8 f32x8_select(i32x8 a, f32x8 b, f32x8 c) { return _mm256_blendv_ps(c, b, f32x8_bitcast(a)); }

INLINE int i32x8_any(i32x8 mask) { return _mm256_movemask_epi8(mask) != 0; }

/* It is no blend of bytes, because with AVX-512 gcc 12 drops the complement of such a blend's mask. */
INLINE i32x8 i32x8_select(i32x8 a, i32x8 b, i32x8 c) {
  return _mm256_or_si256(_mm256_and_si256(a, b), _mm256_andnot_si256(a, c));
}

INLINE i32x8 i32x8_permute(i32x8 a, i32x8 places) { return _mm256_permutevar8x32_epi32(a, places); }

/* Most shuffles stay within each half of a vector, so a second one puts the halves in order. */
INLINE i32x8 i32x8_zip_low(i32x8 a, i32x8 b) {
  return _mm256_permute2x128_si256(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b), 0x20);
}

INLINE i32x8 i32x8_zip_high(i32x8 a, i32x8 b) {
  return _mm256_permute2x128_si256(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b), 0x31);
}

INLINE i32x8 i32x8_evens(i32x8 a, i32x8 b) {
  return _mm256_permute4x64_epi64(i32x8_bitcast(_mm256_shuffle_ps(f32x8_bitcast(a), f32x8_bitcast(b), 0x88)),
                                  0xD8);
}

INLINE i32x8 i32x8_odds(i32x8 a, i32x8 b) {
  return _mm256_permute4x64_epi64(i32x8_bitcast(_mm256_shuffle_ps(f32x8_bitcast(a), f32x8_bitcast(b), 0xDD)),
                                  0xD8);
}

/* Transposes the four squares of 4x4 within the halves, then swaps two of them. */
INLINE void i32x8_transpose_square(i32x8* v) {
  UNROLLED
  for (int distance = 2; distance > 0; --distance) {
    UNROLLED
    for (int k = 0; k < 8; ++k) {
      if (k & distance) {
        const i32x8 a = v[k - distance];
        v[k - distance] = _mm256_unpacklo_epi32(a, v[k]);
        v[k] = _mm256_unpackhi_epi32(a, v[k]);
      }
    }
  }
  UNROLLED
  for (int k = 0; k < 4; ++k) {
    const i32x8 a = v[k];
    v[k] = _mm256_permute2x128_si256(a, v[k + 4], 0x20);
    v[k + 4] = _mm256_permute2x128_si256(a, v[k + 4], 0x31);
  }
}

INLINE i32x8 i32x8_load(const void* from, int format) {
  if (format == AS_I8) return _mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i*)from));
  if (format == AS_U8) return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)from));
  if (format == AS_I16) return _mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i*)from));
  if (format == AS_U16) return _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i*)from));
  return _mm256_loadu_si256((const __m256i*)from);
}

INLINE void i32x8_store(void* to, i32x8 a, int format) {
  if (format == AS_32) {
    _mm256_storeu_si256((__m256i*)to, a);
  } else {
    /* The low bytes of each half, side by side. */
    const i32x8 low =
        _mm256_shuffle_epi8(a, _mm256_set1_epi64x(size_of(format) == 1 ? 0x0C080400 : 0x0D0C090805040100));
    const __m128i first = _mm256_castsi256_si128(low), second = _mm256_extracti128_si256(low, 1);
    if (size_of(format) == 1) _mm_storel_epi64((__m128i*)to, _mm_unpacklo_epi32(first, second));
    if (size_of(format) == 2) _mm_storeu_si128((__m128i*)to, _mm_unpacklo_epi64(first, second));
  }
}

INLINE i32x8 i32x8_load_part(const void* from, index_t first, index_t begin, index_t end, int format) {
  int32_t lanes[8] = {0};
  if (format == AS_32) {
    const i32x8 lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    const i32x8 mask = _mm256_andnot_si256(i32x8_lt(lane, i32x8_splat((int32_t)begin)),
                                           i32x8_lt(lane, i32x8_splat((int32_t)end)));
    return _mm256_maskload_epi32((const int*)masked_address(from, first, format), mask);
  }
  for (index_t k = begin; k < end; ++k) lanes[k] = load_as(from, first + k, format);
  return i32x8_load(lanes, AS_32);
}

INLINE i32x8 i32x8_load_strided(const void* from, index_t first, index_t stride, index_t begin, index_t end,
                                int format) {
  if (format != AS_32 && end - begin != 8) return i32x8_load_lanes(from, first, stride, begin, end, format);
  return i32x8_load_permuted(from, first, stride, begin, end, format);
}

INLINE f32x8 f32x8_from_f16(i32x8 a) {
#if HAS_F16C
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
#endif
  return f32x8_decode_f16(a);
}

INLINE f32x8 f32x8_load_f16(const uint16_t* from) {
#if HAS_F16C
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from));
#endif
  return f32x8_decode_f16(i32x8_load(from, AS_U16));
}

INLINE i32x8 i32x8_to_f16(f32x8 a) {
#if HAS_F16C
  return _mm256_cvtepu16_epi32(_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
#endif
  return i32x8_encode_f16(a);
}

INLINE f32x8 f32x8_splat_f16(uint32_t code) {
#if HAS_F16C
  return _mm256_cvtph_ps(_mm_set1_epi16((short)code));
#endif
  return f32x8_splat(minifloat_decode(code, 5, 10, 15, 0));
}

INLINE float f16_decode(uint32_t code) {
  const f32x8 copies = f32x8_splat_f16(code);
  return _mm256_cvtss_f32(copies);
}

INLINE i32x8 i32x8_mul_high(i32x8 a, i32x8 b) {
  const i32x8 odd = _mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32));
  return _mm256_blend_epi32(_mm256_srli_epi64(_mm256_mul_epi32(a, b), 32), odd, 0xAA);
}

INLINE float f32x8_sum(f32x8 a) {
  a = f32x8_add(a, _mm256_permute2f128_ps(a, a, 1));
  a = f32x8_add(a, _mm256_permute_ps(a, 0x4E));
  return _mm256_cvtss_f32(f32x8_add(a, _mm256_permute_ps(a, 0xB1)));
}

/* Adds the products of pairs of 16-bit numbers. Bytes are widened for it, since vpmaddubsw would saturate. */
INLINE i32x8 dot_i16x16(i32x8 sum, i32x8 a, i32x8 b) {
#if defined(__GNUC__) && !defined(__clang__) && defined(__AVXVNNI__) && !defined(__AVX512VL__)
  __asm__("%{vex%} vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
#elif defined(__GNUC__) && !defined(__clang__)
  /* With intrinsics, GCC makes all the products first, and spills the sums. */
  i32x8 products;
  __asm__("vpmaddwd {%3, %2, %1|%1, %2, %3}\n\tvpaddd {%1, %0, %0|%0, %0, %1}"
          : "+v"(sum), "=&v"(products)
          : "v"(a), "v"(b));
  return sum;
#else
  return i32x8_add(sum, _mm256_madd_epi16(a, b));
#endif
}

INLINE i32x8 i32x8_fma16(i32x8 a, i32x8 b, i32x8 c) {
  return dot_i16x16(c, a, i32x8_and(b, i32x8_splat(0xFFFF)));
}

INLINE i32x8 i32x8_even_bytes(i32x8 a) { return _mm256_srai_epi16(_mm256_slli_epi16(a, 8), 8); }

INLINE i32x8 i32x8_odd_bytes(i32x8 a) { return _mm256_srai_epi16(a, 8); }

INLINE i32x8 i32x8_swap_middles(i32x8 a) {
  return _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(a, 0xD8), 0xD8);
}

/* Weights below 16 are too small to make vpmaddubsw saturate. */
INLINE i32x8 dot_u4x32(i32x8 sum, i32x8 x, i32x8 w) {
#if defined(__GNUC__) && !defined(__clang__) && defined(__AVXVNNI__) && !defined(__AVX512VL__)
  __asm__("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(w), "x"(x));
  return sum;
#elif defined(__GNUC__) && !defined(__clang__)
  i32x8 products;
  __asm__(
      "vpmaddubsw {%3, %2, %1|%1, %2, %3}\n\tvpmaddwd {%4, %1, %1|%1, %1, %4}\n\t"
      "vpaddd {%1, %0, %0|%0, %0, %1}"
      : "+v"(sum), "=&v"(products)
      : "v"(w), "v"(x), "v"(_mm256_set1_epi16(1)));
  return sum;
#else
  return dot_i16x16(sum, _mm256_maddubs_epi16(w, x), _mm256_set1_epi16(1));
#endif
}

typedef __m256d f64x8_half;

INLINE f64x8_half f64x8_half_splat(double a) { return _mm256_set1_pd(a); }

INLINE f64x8_half f64x8_half_from_words(i32x8 a) {
  FORGET("+v", a);
  return _mm256_castsi256_pd(a);
}

INLINE i32x8 f64x8_half_words(f64x8_half a) {
  FORGET("+v", a);
  return _mm256_castpd_si256(a);
}

INLINE f64x8_half f64x8_half_add(f64x8_half a, f64x8_half b) { return _mm256_add_pd(a, b); }

INLINE f64x8_half f64x8_half_sub(f64x8_half a, f64x8_half b) { return _mm256_sub_pd(a, b); }

INLINE f64x8_half f64x8_half_mul(f64x8_half a, f64x8_half b) { return _mm256_mul_pd(a, b); }

INLINE f64x8_half f64x8_half_fma(f64x8_half a, f64x8_half b, f64x8_half c) {
  return _mm256_fmadd_pd(a, b, c);
}

INLINE f64x8_half f64x8_half_sqrt(f64x8_half a) { return _mm256_sqrt_pd(a); }

INLINE f64x8_half f64x8_half_div(f64x8_half a, f64x8_half b) {
  EXACTLY(f64x8_half, "v", "v", "vdivpd", _mm256_div_pd(a, b));
}

INLINE i32x8 f64x8_half_lt(f64x8_half a, f64x8_half b) {
  EXACTLY(i32x8, "x", "x", "vcmplt_oqpd", f64x8_half_words(_mm256_cmp_pd(a, b, _CMP_LT_OQ)));
}

INLINE i32x8 f64x8_half_eq(f64x8_half a, f64x8_half b) {
  EXACTLY(i32x8, "x", "x", "vcmpeqpd", f64x8_half_words(_mm256_cmp_pd(a, b, _CMP_EQ_OQ)));
}

INLINE f64x8 f64x8_from_f32(f32x8 a) {
  return f64x8_of(_mm256_cvtps_pd(_mm256_castps256_ps128(a)), _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1)));
}

INLINE f32x8 f32x8_from_f64(f64x8 a) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm256_cvtpd_ps(a.low)), _mm256_cvtpd_ps(a.high), 1);
}
