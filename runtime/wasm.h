/* WebAssembly with 128-bit SIMD. */
#include <wasm_simd128.h>

typedef v128_t f32x4;

typedef v128_t i32x4;

/* The same value, of which a compiler under FINITE_MATH knows nothing. It then cannot fold or invert a
   comparison, or multiply by a reciprocal. */
INLINE v128_t opaque(v128_t a) {
#if FINITE_MATH
  __asm__ volatile("" : "+r"(a));
#endif
  return a;
}

INLINE f32x4 f32x4_splat(float a) { return wasm_f32x4_splat(a); }

INLINE i32x4 i32x4_splat(int32_t a) { return wasm_i32x4_splat(a); }

INLINE i32x4 i32x4_from_lanes(const int32_t* a) { return wasm_i32x4_make(a[0], a[1], a[2], a[3]); }

INLINE f32x4 f32x4_load(const float* from) { return wasm_v128_load(from); }

INLINE void f32x4_store(float* to, f32x4 a) { wasm_v128_store(to, a); }

INLINE f32x4 f32x4_add(f32x4 a, f32x4 b) { return wasm_f32x4_add(a, b); }

INLINE f32x4 f32x4_sub(f32x4 a, f32x4 b) { return wasm_f32x4_sub(a, b); }

INLINE f32x4 f32x4_mul(f32x4 a, f32x4 b) { return wasm_f32x4_mul(a, b); }

INLINE f32x4 f32x4_fma(f32x4 a, f32x4 b, f32x4 c) { return wasm_f32x4_add(wasm_f32x4_mul(a, b), c); }

INLINE f32x4 f32x4_div(f32x4 a, f32x4 b) { return wasm_f32x4_div(a, opaque(b)); }

INLINE f32x4 f32x4_min(f32x4 a, f32x4 b) { return wasm_f32x4_pmin(opaque(b), opaque(a)); }

INLINE f32x4 f32x4_max(f32x4 a, f32x4 b) { return wasm_f32x4_pmax(opaque(b), opaque(a)); }

INLINE f32x4 f32x4_sqrt(f32x4 a) { return wasm_f32x4_sqrt(a); }

INLINE f32x4 f32x4_round(f32x4 a) { return wasm_f32x4_nearest(a); }

INLINE f32x4 f32x4_bitcast(i32x4 a) { return opaque(a); }

INLINE i32x4 i32x4_bitcast(f32x4 a) { return opaque(a); }

INLINE f32x4 f32x4_convert(i32x4 a) { return wasm_f32x4_convert_i32x4(a); }

INLINE i32x4 i32x4_truncate(f32x4 a) { return wasm_i32x4_trunc_sat_f32x4(a); }

INLINE i32x4 f32x4_lt(f32x4 a, f32x4 b) { return opaque(wasm_f32x4_lt(opaque(a), opaque(b))); }

INLINE i32x4 f32x4_le(f32x4 a, f32x4 b) { return opaque(wasm_f32x4_le(opaque(a), opaque(b))); }

INLINE i32x4 f32x4_eq(f32x4 a, f32x4 b) { return opaque(wasm_f32x4_eq(opaque(a), opaque(b))); }

INLINE i32x4 i32x4_add(i32x4 a, i32x4 b) { return wasm_i32x4_add(a, b); }

INLINE i32x4 i32x4_sub(i32x4 a, i32x4 b) { return wasm_i32x4_sub(a, b); }

INLINE i32x4 i32x4_mul(i32x4 a, i32x4 b) { return wasm_i32x4_mul(a, b); }

INLINE i32x4 i32x4_mul_high(i32x4 a, i32x4 b) {
  return i32x4_odds(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_extmul_high_i32x4(a, b));
}

INLINE i32x4 i32x4_min(i32x4 a, i32x4 b) { return wasm_i32x4_min(a, b); }

INLINE i32x4 i32x4_max(i32x4 a, i32x4 b) { return wasm_i32x4_max(a, b); }

INLINE i32x4 i32x4_and(i32x4 a, i32x4 b) { return wasm_v128_and(a, b); }

INLINE i32x4 i32x4_or(i32x4 a, i32x4 b) { return wasm_v128_or(a, b); }

INLINE i32x4 i32x4_xor(i32x4 a, i32x4 b) { return wasm_v128_xor(a, b); }

INLINE i32x4 i32x4_lt(i32x4 a, i32x4 b) { return wasm_i32x4_lt(a, b); }

INLINE i32x4 i32x4_eq(i32x4 a, i32x4 b) { return wasm_i32x4_eq(a, b); }

INLINE i32x4 i32x4_select(i32x4 mask, i32x4 a, i32x4 b) { return wasm_v128_bitselect(a, b, mask); }

INLINE int i32x4_any(i32x4 mask) { return wasm_v128_any_true(mask); }

INLINE i32x4 i32x4_shift_left_by(i32x4 a, int count) { return wasm_i32x4_shl(a, (uint32_t)count); }

INLINE i32x4 i32x4_shift_right_by(i32x4 a, int count) { return wasm_i32x4_shr(a, (uint32_t)count); }

INLINE i32x4 i32x4_zip_low(i32x4 a, i32x4 b) { return wasm_i32x4_shuffle(a, b, 0, 4, 1, 5); }

INLINE i32x4 i32x4_zip_high(i32x4 a, i32x4 b) { return wasm_i32x4_shuffle(a, b, 2, 6, 3, 7); }

INLINE i32x4 i32x4_evens(i32x4 a, i32x4 b) { return wasm_i32x4_shuffle(a, b, 0, 2, 4, 6); }

INLINE i32x4 i32x4_odds(i32x4 a, i32x4 b) { return wasm_i32x4_shuffle(a, b, 1, 3, 5, 7); }

INLINE i32x4 i32x4_load(const void* from, int format) {
  if (format == AS_I8)
    return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(from)));
  if (format == AS_U8)
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(from)));
  if (format == AS_I16) return wasm_i32x4_load16x4(from);
  if (format == AS_U16) return wasm_u32x4_load16x4(from);
  return wasm_v128_load(from);
}

INLINE void i32x4_store(void* to, i32x4 a, int format) {
  if (size_of(format) == 1)
    wasm_v128_store32_lane(to, wasm_i8x16_shuffle(a, a, 0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), 0);
  if (size_of(format) == 2) wasm_v128_store64_lane(to, wasm_i16x8_shuffle(a, a, 0, 2, 4, 6, 0, 0, 0, 0), 0);
  if (size_of(format) == 4) wasm_v128_store(to, a);
}

INLINE i32x4 dot_i16x8(i32x4 sum, i32x4 a, i32x4 b) { return i32x4_add(sum, wasm_i32x4_dot_i16x8(a, b)); }

INLINE i32x4 i32x4_fma16(i32x4 a, i32x4 b, i32x4 c) {
  return dot_i16x8(c, a, i32x4_and(b, i32x4_splat(0xFFFF)));
}

INLINE i32x4 i32x4_even_bytes(i32x4 a) { return wasm_i16x8_shr(wasm_i16x8_shl(a, 8), 8); }

INLINE i32x4 i32x4_odd_bytes(i32x4 a) { return wasm_i16x8_shr(a, 8); }

INLINE i32x4 i32x4_swap_middles(i32x4 a) { return wasm_i16x8_shuffle(a, a, 0, 2, 1, 3, 4, 6, 5, 7); }

typedef v128_t f64x4_half;

INLINE f64x4_half f64x4_half_splat(double a) { return wasm_f64x2_splat(a); }

INLINE f64x4_half f64x4_half_from_words(i32x4 a) { return opaque(a); }

INLINE i32x4 f64x4_half_words(f64x4_half a) { return opaque(a); }

INLINE f64x4_half f64x4_half_add(f64x4_half a, f64x4_half b) { return wasm_f64x2_add(a, b); }

INLINE f64x4_half f64x4_half_sub(f64x4_half a, f64x4_half b) { return wasm_f64x2_sub(a, b); }

INLINE f64x4_half f64x4_half_mul(f64x4_half a, f64x4_half b) { return wasm_f64x2_mul(a, b); }

INLINE f64x4_half f64x4_half_fma(f64x4_half a, f64x4_half b, f64x4_half c) {
  return wasm_f64x2_add(wasm_f64x2_mul(a, b), c);
}

INLINE f64x4_half f64x4_half_div(f64x4_half a, f64x4_half b) { return wasm_f64x2_div(a, opaque(b)); }

INLINE f64x4_half f64x4_half_sqrt(f64x4_half a) { return wasm_f64x2_sqrt(a); }

INLINE i32x4 f64x4_half_lt(f64x4_half a, f64x4_half b) { return opaque(wasm_f64x2_lt(opaque(a), opaque(b))); }

INLINE i32x4 f64x4_half_eq(f64x4_half a, f64x4_half b) { return opaque(wasm_f64x2_eq(opaque(a), opaque(b))); }

INLINE f64x4 f64x4_from_f32(f32x4 a) {
  return f64x4_of(wasm_f64x2_promote_low_f32x4(a),
                  wasm_f64x2_promote_low_f32x4(wasm_i64x2_shuffle(a, a, 1, 1)));
}

INLINE f32x4 f32x4_from_f64(f64x4 a) {
  return wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero(a.low), wasm_f32x4_demote_f64x2_zero(a.high), 0, 2);
}
