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

INLINE f32x8 f32x8_splat(float a) { return _mm256_set1_ps(a); }

INLINE i32x8 i32x8_splat(int32_t a) { return _mm256_set1_epi32(a); }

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

INLINE f32x8 f32x8_from_f16(i32x8 a) {
#if defined(__F16C__)
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
#endif
  return f32x8_decode_f16(a);
}

INLINE f32x8 f32x8_load_f16(const uint16_t* from) {
#if defined(__F16C__)
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from));
#endif
  return f32x8_decode_f16(i32x8_load(from, AS_U16));
}

INLINE i32x8 i32x8_to_f16(f32x8 a) {
#if defined(__F16C__)
  return _mm256_cvtepu16_epi32(_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
#endif
  return i32x8_encode_f16(a);
}

INLINE float f16_decode(uint32_t code) {
#if defined(__F16C__)
  const f32x8 copies = _mm256_cvtph_ps(_mm_set1_epi16((short)code));
  return _mm256_cvtss_f32(copies);
#endif
  return minifloat_decode(code, 5, 10, 15, 0);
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

/* Adds the products of pairs of 16-bit numbers. */
INLINE i32x8 i32x8_add_pairs(i32x8 sum, i32x8 a, i32x8 b) {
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
  return i32x8_add_pairs(c, a, i32x8_and(b, i32x8_splat(0xFFFF)));
}

/* Sixteen-bit products: vpmaddubsw would saturate. */
typedef __m256i i16x16;

INLINE i16x16 dot_i16x16_activations(const void* from) { return i32x8_splat(load_word(from)); }

INLINE i16x16 dot_i16x16_weights(const void* from) {
  return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i*)from));
}

INLINE i32x8 dot_i16x16(i32x8 sum, i16x16 x, i16x16 w) { return i32x8_add_pairs(sum, x, w); }
