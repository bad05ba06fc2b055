/* x86 with AVX-512 (F, BW, DQ and VL), and VNNI where the C compiler is told of it. */

typedef __m512 f32x16;

typedef __m512i i32x16;

#if defined(__AVX512VNNI__)
#define HAS_AVX512_VNNI 1
#else
#define HAS_AVX512_VNNI 0
#endif

INLINE f32x16 f32x16_splat(float a) { return _mm512_set1_ps(a); }

INLINE i32x16 i32x16_splat(int32_t a) { return _mm512_set1_epi32(a); }

INLINE i32x16 i32x16_from_lanes(const int32_t* a) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(i32x8_from_lanes(a)), i32x8_from_lanes(a + 8), 1);
}

INLINE f32x16 f32x16_load(const float* from) { return _mm512_loadu_ps(from); }

INLINE void f32x16_store(float* to, f32x16 a) { _mm512_storeu_ps(to, a); }

INLINE f32x16 f32x16_add(f32x16 a, f32x16 b) { return _mm512_add_ps(a, b); }

INLINE f32x16 f32x16_sub(f32x16 a, f32x16 b) { return _mm512_sub_ps(a, b); }

INLINE f32x16 f32x16_mul(f32x16 a, f32x16 b) { return _mm512_mul_ps(a, b); }

INLINE f32x16 f32x16_div(f32x16 a, f32x16 b) { EXACTLY(f32x16, "v", "v", "vdivps", _mm512_div_ps(a, b)); }

INLINE f32x16 f32x16_min(f32x16 a, f32x16 b) { EXACTLY(f32x16, "v", "v", "vminps", _mm512_min_ps(a, b)); }

INLINE f32x16 f32x16_max(f32x16 a, f32x16 b) { EXACTLY(f32x16, "v", "v", "vmaxps", _mm512_max_ps(a, b)); }

INLINE f32x16 f32x16_fma(f32x16 a, f32x16 b, f32x16 c) { return _mm512_fmadd_ps(a, b, c); }

INLINE f32x16 f32x16_sqrt(f32x16 a) {
#if FINITE_MATH
  __asm__("vsqrtps %0, %0" : "+v"(a));
  return a;
#else
  return _mm512_sqrt_ps(a);
#endif
}

INLINE f32x16 f32x16_round(f32x16 a) {
  return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE f32x16 f32x16_bitcast(i32x16 a) {
  FORGET("+v", a);
  return _mm512_castsi512_ps(a);
}

INLINE f32x16 f32x16_convert(i32x16 a) { return _mm512_cvtepi32_ps(a); }

INLINE i32x16 i32x16_bitcast(f32x16 a) {
  FORGET("+v", a);
  return _mm512_castps_si512(a);
}

INLINE i32x16 i32x16_truncate(f32x16 a) { return _mm512_cvttps_epi32(a); }

INLINE i32x16 i32x16_mul(i32x16 a, i32x16 b) { return _mm512_mullo_epi32(a, b); }

INLINE i32x16 i32x16_shift_left(i32x16 a, i32x16 b) { return _mm512_sllv_epi32(a, b); }

INLINE i32x16 i32x16_shift_right(i32x16 a, i32x16 b) { return _mm512_srav_epi32(a, b); }

INLINE i32x16 i32x16_shift_left_by(i32x16 a, int count) { return _mm512_slli_epi32(a, (unsigned)count); }

INLINE i32x16 i32x16_shift_right_by(i32x16 a, int count) { return _mm512_srai_epi32(a, (unsigned)count); }

INLINE i32x16 i32x16_add(i32x16 a, i32x16 b) { return _mm512_add_epi32(a, b); }

INLINE i32x16 i32x16_sub(i32x16 a, i32x16 b) { return _mm512_sub_epi32(a, b); }

INLINE i32x16 i32x16_min(i32x16 a, i32x16 b) { return _mm512_min_epi32(a, b); }

INLINE i32x16 i32x16_max(i32x16 a, i32x16 b) { return _mm512_max_epi32(a, b); }

INLINE i32x16 i32x16_and(i32x16 a, i32x16 b) { return _mm512_and_si512(a, b); }

INLINE i32x16 i32x16_or(i32x16 a, i32x16 b) { return _mm512_or_si512(a, b); }

INLINE i32x16 i32x16_xor(i32x16 a, i32x16 b) { return _mm512_xor_si512(a, b); }

INLINE __mmask16 mask_lt(f32x16 a, f32x16 b) {
  EXACTLY(__mmask16, "k", "v", "vcmplt_oqps", _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ));
}

INLINE i32x16 f32x16_lt(f32x16 a, f32x16 b) { return _mm512_movm_epi32(mask_lt(a, b)); }

INLINE __mmask16 mask_le(f32x16 a, f32x16 b) {
  EXACTLY(__mmask16, "k", "v", "vcmple_oqps", _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ));
}

INLINE i32x16 f32x16_le(f32x16 a, f32x16 b) { return _mm512_movm_epi32(mask_le(a, b)); }

INLINE __mmask16 mask_eq(f32x16 a, f32x16 b) {
  EXACTLY(__mmask16, "k", "v", "vcmpeqps", _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ));
}

INLINE i32x16 f32x16_eq(f32x16 a, f32x16 b) { return _mm512_movm_epi32(mask_eq(a, b)); }

INLINE i32x16 i32x16_lt(i32x16 a, i32x16 b) { return _mm512_movm_epi32(_mm512_cmplt_epi32_mask(a, b)); }

INLINE i32x16 i32x16_eq(i32x16 a, i32x16 b) { return _mm512_movm_epi32(_mm512_cmpeq_epi32_mask(a, b)); }

INLINE int i32x16_any(i32x16 mask) { return _mm512_movepi32_mask(mask) != 0; }

INLINE i32x16 i32x16_permute(i32x16 a, i32x16 places) { return _mm512_permutexvar_epi32(places, a); }

INLINE i32x16 i32x16_zip_low(i32x16 a, i32x16 b) {
  return _mm512_permutex2var_epi32(
      a, _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0), b);
}

INLINE i32x16 i32x16_zip_high(i32x16 a, i32x16 b) {
  return _mm512_permutex2var_epi32(
      a, _mm512_set_epi32(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8), b);
}

INLINE i32x16 i32x16_evens(i32x16 a, i32x16 b) {
  return _mm512_permutex2var_epi32(a, i32x16_add(i32x16_ramp(), i32x16_ramp()), b);
}

INLINE i32x16 i32x16_odds(i32x16 a, i32x16 b) {
  return _mm512_permutex2var_epi32(a, i32x16_add(i32x16_add(i32x16_ramp(), i32x16_ramp()), i32x16_splat(1)),
                                   b);
}

INLINE f32x16 f32x16_scale(f32x16 a, f32x16 b) { return _mm512_scalef_ps(a, b); }

/* One instruction masks the field and gives it the exponent at which its lowest bit counts 1. That is cheaper
   than shifting and converting it. Flipping its top bit makes a signed field an unsigned one. */
INLINE f32x16 f32x16_convert_field(i32x16 words, int first, int bits, int is_signed) {
  const int low = first % 16, origin = (150 - low) << 23 | is_signed << (low + bits - 1);
  const i32x16 half = first < 16 ? words : i32x16_shift_right_by(words, 16);
  const i32x16 field = i32x16_and(half, i32x16_splat(((1 << bits) - 1) << low));
  return f32x16_sub(f32x16_bitcast(i32x16_xor(field, i32x16_splat(origin))),
                    f32x16_bitcast(i32x16_splat(origin)));
}

INLINE f32x16 f32x16_from_f16(i32x16 a) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(a)); }

INLINE f32x16 f32x16_splat_f16(uint32_t code) { return _mm512_cvtph_ps(_mm256_set1_epi16((short)code)); }

INLINE f32x16 f32x16_load_f16(const uint16_t* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from));
}

INLINE i32x16 i32x16_to_f16(f32x16 a) {
  return _mm512_cvtepu16_epi32(_mm512_maskz_cvtps_ph(0xFFFF, a, _MM_FROUND_TO_NEAREST_INT));
}

INLINE __mmask16 lane_mask(index_t begin, index_t end) {
  return (__mmask16)(0xFFFFu << begin & ~(0xFFFFu << end));
}

INLINE i32x16 i32x16_load_part(const void* from, index_t first, index_t begin, index_t end, int format) {
  const __mmask16 mask = lane_mask(begin, end);
  from = masked_address(from, first, format);
  if (format == AS_I8) return _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(mask, from));
  if (format == AS_U8) return _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, from));
  if (format == AS_I16) return _mm512_cvtepi16_epi32(_mm256_maskz_loadu_epi16(mask, from));
  if (format == AS_U16) return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, from));
  return _mm512_maskz_loadu_epi32(mask, from);
}

INLINE i32x16 i32x16_load(const void* from, int format) {
  if (format == AS_I8) return _mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i*)from));
  if (format == AS_U8) return _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i*)from));
  if (format == AS_I16) return _mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i*)from));
  if (format == AS_U16) return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i*)from));
  return _mm512_loadu_si512(from);
}

INLINE i32x16 i32x16_load_strided(const void* from, index_t first, index_t stride, index_t begin, index_t end,
                                  int format) {
  return i32x16_load_permuted(from, first, stride, begin, end, format);
}

INLINE void i32x16_store(void* to, i32x16 a, int format) {
  if (size_of(format) == 1) _mm_storeu_si128((__m128i*)to, _mm512_cvtepi32_epi8(a));
  if (size_of(format) == 2) _mm256_storeu_si256((__m256i*)to, _mm512_cvtepi32_epi16(a));
  if (size_of(format) == 4) _mm512_storeu_si512(to, a);
}

INLINE void i32x16_store_part(void* to, i32x16 a, index_t count, int format) {
  if (size_of(format) == 1) _mm_mask_storeu_epi8(to, lane_mask(0, count), _mm512_cvtepi32_epi8(a));
  if (size_of(format) == 2) _mm256_mask_storeu_epi16(to, lane_mask(0, count), _mm512_cvtepi32_epi16(a));
  if (size_of(format) == 4) _mm512_mask_storeu_epi32(to, lane_mask(0, count), a);
}

INLINE i32x16 i32x16_mul_high(i32x16 a, i32x16 b) {
  const i32x16 odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32));
  return _mm512_mask_shuffle_epi32(odd, 0x5555, _mm512_mul_epi32(a, b), _MM_PERM_DDBB);
}

INLINE float f32x16_sum(f32x16 a) { return _mm512_reduce_add_ps(a); }

INLINE float f32x16_greatest(f32x16 a) { return _mm512_reduce_max_ps(a); }

INLINE float f32x16_least(f32x16 a) { return _mm512_reduce_min_ps(a); }

/* Adds the products of pairs of 16-bit numbers. */
INLINE i32x16 dot_i16x32(i32x16 sum, i32x16 a, i32x16 b) {
#if HAS_AVX512_VNNI && defined(__GNUC__) && !defined(__clang__)
  __asm__("vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__GNUC__) && !defined(__clang__)
  /* With intrinsics, GCC makes all the products first, and spills the sums. */
  i32x16 products;
  __asm__("vpmaddwd {%3, %2, %1|%1, %2, %3}\n\tvpaddd {%1, %0, %0|%0, %0, %1}"
          : "+v"(sum), "=&v"(products)
          : "v"(a), "v"(b));
#else
  sum = i32x16_add(sum, _mm512_madd_epi16(a, b));
#endif
  return sum;
}

INLINE i32x16 i32x16_fma16(i32x16 a, i32x16 b, i32x16 c) {
  return dot_i16x32(c, a, i32x16_and(b, i32x16_splat(0xFFFF)));
}

INLINE i32x16 i32x16_even_bytes(i32x16 a) { return _mm512_srai_epi16(_mm512_slli_epi16(a, 8), 8); }

INLINE i32x16 i32x16_odd_bytes(i32x16 a) { return _mm512_srai_epi16(a, 8); }

INLINE i32x16 i32x16_swap_middles(i32x16 a) {
  return _mm512_shufflehi_epi16(_mm512_shufflelo_epi16(a, 0xD8), 0xD8);
}

INLINE i32x16 dot_u8x64(i32x16 sum, i32x16 x, i32x16 w) {
#if HAS_AVX512_VNNI && defined(__GNUC__) && !defined(__clang__)
  /* With the intrinsic, GCC copies every accumulator in every step. */
  __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(x), "v"(w));
  return sum;
#elif HAS_AVX512_VNNI
  return _mm512_dpbusd_epi32(sum, x, w);
#else
  /* Even and odd bytes apart, as 16-bit products: vpmaddubsw would saturate. */
  sum = dot_i16x32(sum, i32x16_and(x, i32x16_splat(0x00FF00FF)), i32x16_even_bytes(w));
  return dot_i16x32(sum, _mm512_srli_epi16(x, 8), i32x16_odd_bytes(w));
#endif
}

/* The weights are the unsigned operand, and too small to make vpmaddubsw saturate. */
INLINE i32x16 dot_u4x64(i32x16 sum, i32x16 x, i32x16 w) {
  if (HAS_AVX512_VNNI) return dot_u8x64(sum, w, x);
  return dot_i16x32(sum, _mm512_maddubs_epi16(w, x), _mm512_set1_epi16(1));
}

typedef __m512d f64x16_half;

INLINE f64x16_half f64x16_half_splat(double a) { return _mm512_set1_pd(a); }

INLINE f64x16_half f64x16_half_from_words(i32x16 a) {
  FORGET("+v", a);
  return _mm512_castsi512_pd(a);
}

INLINE i32x16 f64x16_half_words(f64x16_half a) {
  FORGET("+v", a);
  return _mm512_castpd_si512(a);
}

INLINE f64x16_half f64x16_half_add(f64x16_half a, f64x16_half b) { return _mm512_add_pd(a, b); }

INLINE f64x16_half f64x16_half_sub(f64x16_half a, f64x16_half b) { return _mm512_sub_pd(a, b); }

INLINE f64x16_half f64x16_half_mul(f64x16_half a, f64x16_half b) { return _mm512_mul_pd(a, b); }

INLINE f64x16_half f64x16_half_fma(f64x16_half a, f64x16_half b, f64x16_half c) {
  return _mm512_fmadd_pd(a, b, c);
}

INLINE f64x16_half f64x16_half_sqrt(f64x16_half a) { return _mm512_sqrt_pd(a); }

INLINE f64x16_half f64x16_half_div(f64x16_half a, f64x16_half b) {
  EXACTLY(f64x16_half, "v", "v", "vdivpd", _mm512_div_pd(a, b));
}

INLINE __mmask8 wide_mask_lt(f64x16_half a, f64x16_half b) {
  EXACTLY(__mmask8, "k", "v", "vcmplt_oqpd", _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ));
}

INLINE i32x16 f64x16_half_lt(f64x16_half a, f64x16_half b) { return _mm512_movm_epi64(wide_mask_lt(a, b)); }

INLINE __mmask8 wide_mask_eq(f64x16_half a, f64x16_half b) {
  EXACTLY(__mmask8, "k", "v", "vcmpeqpd", _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ));
}

INLINE i32x16 f64x16_half_eq(f64x16_half a, f64x16_half b) { return _mm512_movm_epi64(wide_mask_eq(a, b)); }

INLINE f64x16 f64x16_from_f32(f32x16 a) {
  return f64x16_of(_mm512_cvtps_pd(_mm512_castps512_ps256(a)), _mm512_cvtps_pd(_mm512_extractf32x8_ps(a, 1)));
}

INLINE f32x16 f32x16_from_f64(f64x16 a) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a.low)), _mm512_cvtpd_ps(a.high), 1);
}
