/* x86 with AVX-512 (F, BW, DQ and VL), and VNNI where the C compiler is told of it. */

typedef __m512 f32x16;

typedef __m512i i32x16;

INLINE f32x16 f32x16_splat(float a) { return _mm512_set1_ps(a); }

INLINE i32x16 i32x16_splat(int32_t a) { return _mm512_set1_epi32(a); }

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

INLINE f32x16 f32x16_scale(f32x16 a, f32x16 b) { return _mm512_scalef_ps(a, b); }

INLINE f32x16 f32x16_from_f16(i32x16 a) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(a)); }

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
INLINE i32x16 i32x16_add_pairs(i32x16 sum, i32x16 a, i32x16 b) {
#if defined(__AVX512VNNI__) && defined(__GNUC__) && !defined(__clang__)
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
  return i32x16_add_pairs(c, a, i32x16_and(b, i32x16_splat(0xFFFF)));
}

typedef __m512i u8x64;

INLINE u8x64 dot_u8x64_activations(const void* from) { return i32x16_splat(load_word(from)); }

INLINE u8x64 dot_u8x64_weights(const void* from) { return _mm512_loadu_si512(from); }

INLINE i32x16 dot_u8x64(i32x16 sum, u8x64 x, u8x64 w) {
#if defined(__AVX512VNNI__) && defined(__GNUC__) && !defined(__clang__)
  /* With the intrinsic, GCC copies every accumulator in every step. */
  __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(x), "v"(w));
  return sum;
#elif defined(__AVX512VNNI__)
  return _mm512_dpbusd_epi32(sum, x, w);
#else
  /* Even and odd bytes apart, as 16-bit products: vpmaddubsw would saturate. */
  sum = i32x16_add_pairs(sum, i32x16_and(x, i32x16_splat(0x00FF00FF)),
                         _mm512_srai_epi16(_mm512_slli_epi16(w, 8), 8));
  return i32x16_add_pairs(sum, _mm512_srli_epi16(x, 8), _mm512_srai_epi16(w, 8));
#endif
}
