/* Armv8.1-M with the integer vector extension. Without helium_float.h, float vectors are portable.h's. */
#include <arm_mve.h>

/* clang's vectoriser can give a gather an offset of 512 bytes, which the instruction encodes as 0. */
#if defined(__clang__)
#define PLAIN_FOR _Pragma("clang loop vectorize(disable)") for
#else
#define PLAIN_FOR for
#endif

typedef int32x4_t i32x4;

INLINE i32x4 i32x4_splat(int32_t a) { return vdupq_n_s32(a); }

INLINE i32x4 i32x4_add(i32x4 a, i32x4 b) { return vaddq_s32(a, b); }

INLINE i32x4 i32x4_sub(i32x4 a, i32x4 b) { return vsubq_s32(a, b); }

INLINE i32x4 i32x4_mul(i32x4 a, i32x4 b) { return vmulq_s32(a, b); }

INLINE i32x4 i32x4_min(i32x4 a, i32x4 b) { return vminq_s32(a, b); }

INLINE i32x4 i32x4_max(i32x4 a, i32x4 b) { return vmaxq_s32(a, b); }

INLINE i32x4 i32x4_and(i32x4 a, i32x4 b) { return vandq_s32(a, b); }

INLINE i32x4 i32x4_or(i32x4 a, i32x4 b) { return vorrq_s32(a, b); }

INLINE i32x4 i32x4_xor(i32x4 a, i32x4 b) { return veorq_s32(a, b); }

INLINE i32x4 i32x4_shift_left(i32x4 a, i32x4 b) { return vshlq_s32(a, b); }

INLINE i32x4 i32x4_shift_right(i32x4 a, i32x4 b) { return a >> b; }

INLINE i32x4 mask_of(mve_pred16_t holds) { return vpselq_s32(i32x4_splat(-1), i32x4_splat(0), holds); }

INLINE i32x4 i32x4_lt(i32x4 a, i32x4 b) { return mask_of(vcmpltq_s32(a, b)); }

INLINE i32x4 i32x4_eq(i32x4 a, i32x4 b) { return mask_of(vcmpeqq_s32(a, b)); }

INLINE i32x4 i32x4_mul_high(i32x4 a, i32x4 b) { return vmulhq_s32(a, b); }

INLINE f32x4 f32x4_bitcast(i32x4 a) {
  f32x4 r;
  FORGET("+w", a);
  memcpy(&r, &a, sizeof r);
  return r;
}

INLINE i32x4 i32x4_bitcast(f32x4 a) {
  i32x4 r;
  memcpy(&r, &a, sizeof r);
  FORGET("+w", r);
  return r;
}

INLINE f32x4 f32x4_convert(i32x4 a) {
  int32_t x[4];
  vst1q_s32(x, a);
  EACH_LANE(f32x4, 4, (float)x[k]);
}

INLINE i32x4 i32x4_truncate(f32x4 a) {
  int32_t x[4];
  for (int k = 0; k < 4; ++k) x[k] = i32_from_f32(a.lane[k], INT32_MIN, INT32_MAX);
  return vld1q_s32(x);
}

/* Integers that sort as the numbers do, with the NaNs beyond both infinities. Comparisons go through them,
   because the floating-point instructions take a subnormal for zero. */
INLINE i32x4 f32x4_order(f32x4 a) {
  const i32x4 bits = i32x4_bitcast(a);
  return vpselq_s32(i32x4_sub(i32x4_splat(INT32_MIN), bits), bits, vcmpltq_s32(bits, i32x4_splat(0)));
}

/* Of two that are in order, only the low one can be a negative NaN, and only the high one a positive NaN. */
INLINE i32x4 within_infinities(i32x4 low, i32x4 high) {
  return i32x4_and(i32x4_lt(i32x4_splat(-0x7F800001), low), i32x4_lt(high, i32x4_splat(0x7F800001)));
}

INLINE i32x4 f32x4_lt(f32x4 a, f32x4 b) {
  const i32x4 x = f32x4_order(a), y = f32x4_order(b);
  return i32x4_and(i32x4_lt(x, y), within_infinities(x, y));
}

INLINE i32x4 f32x4_le(f32x4 a, f32x4 b) {
  const i32x4 x = f32x4_order(a), y = f32x4_order(b);
  return i32x4_and(mask_of(vcmpleq_s32(x, y)), within_infinities(x, y));
}

INLINE i32x4 f32x4_eq(f32x4 a, f32x4 b) {
  const i32x4 is_number = i32x4_lt(i32x4_bitcast(f32x4_abs(a)), i32x4_splat(0x7F800001));
  return i32x4_and(i32x4_eq(f32x4_order(a), f32x4_order(b)), is_number);
}

INLINE mve_pred16_t byte_mask(index_t begin, index_t end) {
  uint32_t mask = 0xFFFFu << begin & ~(0xFFFFu << end);
#if !defined(__clang__)
  __asm__("" : "+r"(mask)); /* gcc 12 widens a constant predicate wrongly. */
#endif
  return (mve_pred16_t)mask;
}

INLINE mve_pred16_t lane_mask(index_t begin, index_t end) { return byte_mask(4 * begin, 4 * end); }

/* clang calls the C library for bytes whose alignment it does not know. */
INLINE void copy_bytes(void* to, const void* from, index_t count) {
  if (count > 16) {
    memcpy(to, from, (size_t)count);
  } else if (count == 16) {
    vstrbq_s8((int8_t*)to, vldrbq_s8((const int8_t*)from));
  } else {
    const mve_pred16_t mask = byte_mask(0, count);
    vstrbq_p_s8((int8_t*)to, vldrbq_z_s8((const int8_t*)from, mask), mask);
  }
}

INLINE void fill_bytes(void* to, int byte, index_t count) {
  if (count > 16) {
    memset(to, byte, (size_t)count);
  } else if (count == 16) {
    vstrbq_s8((int8_t*)to, vdupq_n_s8((int8_t)byte));
  } else {
    vstrbq_p_s8((int8_t*)to, vdupq_n_s8((int8_t)byte), byte_mask(0, count));
  }
}

/* gcc 12 believes that a load or a store which widens or narrows touches only its first element, and moves
   accesses of the others across it. So a fence stands on each side of one. */
INLINE void fence_narrow(int format) {
#if !defined(__clang__)
  if (format != AS_32) __asm__ volatile("" : : : "memory");
#endif
  (void)format;
}

INLINE i32x4 i32x4_load(const void* from, int format) {
  i32x4 a = vdupq_n_s32(0);
  fence_narrow(format);
  if (format == AS_I8) a = vldrbq_s32((const int8_t*)from);
  if (format == AS_U8) a = vreinterpretq_s32_u32(vldrbq_u32((const uint8_t*)from));
  if (format == AS_I16) a = vldrhq_s32((const int16_t*)from);
  if (format == AS_U16) a = vreinterpretq_s32_u32(vldrhq_u32((const uint16_t*)from));
  if (format == AS_32) a = vreinterpretq_s32_s8(vldrbq_s8((const int8_t*)from));
  fence_narrow(format);
  return a;
}

INLINE i32x4 i32x4_load_part(const void* from, index_t first, index_t begin, index_t end, int format) {
  const mve_pred16_t mask = lane_mask(begin, end);
  i32x4 a = vdupq_n_s32(0);
  from = masked_address(from, first, format);
  fence_narrow(format);
  if (format == AS_I8) a = vldrbq_z_s32((const int8_t*)from, mask);
  if (format == AS_U8) a = vreinterpretq_s32_u32(vldrbq_z_u32((const uint8_t*)from, mask));
  if (format == AS_I16) a = vldrhq_z_s32((const int16_t*)from, mask);
  if (format == AS_U16) a = vreinterpretq_s32_u32(vldrhq_z_u32((const uint16_t*)from, mask));
  if (format == AS_32) a = vreinterpretq_s32_s8(vldrbq_z_s8((const int8_t*)from, mask));
  fence_narrow(format);
  return a;
}

INLINE void i32x4_store(void* to, i32x4 a, int format) {
  fence_narrow(format);
  if (size_of(format) == 1) vstrbq_s32((int8_t*)to, a);
  if (size_of(format) == 2) vstrhq_s32((int16_t*)to, a);
  if (size_of(format) == 4) vstrbq_s8((int8_t*)to, vreinterpretq_s8_s32(a));
  fence_narrow(format);
}

INLINE void i32x4_store_part(void* to, i32x4 a, index_t count, int format) {
  fence_narrow(format);
  if (size_of(format) == 1) vstrbq_p_s32((int8_t*)to, a, lane_mask(0, count));
  if (size_of(format) == 2) vstrhq_p_s32((int16_t*)to, a, lane_mask(0, count));
  if (size_of(format) == 4) vstrbq_p_s8((int8_t*)to, vreinterpretq_s8_s32(a), lane_mask(0, count));
  fence_narrow(format);
}

INLINE int32_t i32x4_sum(i32x4 a) { return vaddvq_s32(a); }

typedef int8x16_t i8x16;

INLINE i8x16 dot_across_i8x16_operand(const int8_t* from) { return vldrbq_s8(from); }

INLINE int32_t dot_across_i8x16(int32_t sum, i8x16 x, i8x16 w) {
  sum = vmladavaq_s8(sum, x, w);
  __asm__ volatile("" : "+r"(sum)); /* Keeps the order that fits the registers. */
  return sum;
}

INLINE i8x16 dot_across_i8x16_low_nibbles(const int8_t* from) {
  return vshrq_n_s8(vshlq_n_s8(vldrbq_s8(from), 4), 4);
}

INLINE i8x16 dot_across_i8x16_high_nibbles(const int8_t* from) { return vshrq_n_s8(vldrbq_s8(from), 4); }

typedef int16x8_t i16x8;

INLINE i16x8 dot_across_i16x8_operand(const int16_t* from) { return vldrhq_s16(from); }

INLINE i16x8 dot_across_i16x8_weights(const int8_t* from) { return vldrbq_s16(from); }

INLINE int32_t dot_across_i16x8(int32_t sum, i16x8 x, i16x8 w) {
  sum = vmladavaq_s16(sum, x, w);
  __asm__ volatile("" : "+r"(sum));
  return sum;
}
