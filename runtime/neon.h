/* AArch64 with NEON, and sdot where the C compiler is told of it. */
#include <arm_neon.h>

typedef float32x4_t f32x4;

typedef int32x4_t i32x4;

/* An intrinsic of the operands a and b. Under FINITE_MATH it is its instruction instead, since clang would
   invert the test or multiply by a reciprocal. */
#if FINITE_MATH
#define EXACTLY(type, instruction, intrinsic)      \
  type r;                                          \
  __asm__(instruction : "=w"(r) : "w"(a), "w"(b)); \
  return r
#else
#define EXACTLY(type, instruction, intrinsic) return intrinsic
#endif

INLINE f32x4 f32x4_splat(float a) { return vdupq_n_f32(a); }

INLINE i32x4 i32x4_splat(int32_t a) { return vdupq_n_s32(a); }

INLINE i32x4 i32x4_from_lanes(const int32_t* a) {
  return vsetq_lane_s32(a[3], vsetq_lane_s32(a[2], vsetq_lane_s32(a[1], vdupq_n_s32(a[0]), 1), 2), 3);
}

INLINE f32x4 f32x4_load(const float* from) { return vld1q_f32(from); }

INLINE void f32x4_store(float* to, f32x4 a) { vst1q_f32(to, a); }

INLINE f32x4 f32x4_add(f32x4 a, f32x4 b) { return vaddq_f32(a, b); }

INLINE i32x4 i32x4_add(i32x4 a, i32x4 b) { return vaddq_s32(a, b); }

INLINE f32x4 f32x4_sub(f32x4 a, f32x4 b) { return vsubq_f32(a, b); }

INLINE i32x4 i32x4_sub(i32x4 a, i32x4 b) { return vsubq_s32(a, b); }

INLINE f32x4 f32x4_mul(f32x4 a, f32x4 b) { return vmulq_f32(a, b); }

INLINE i32x4 i32x4_mul(i32x4 a, i32x4 b) { return vmulq_s32(a, b); }

INLINE f32x4 f32x4_fma(f32x4 a, f32x4 b, f32x4 c) { return vfmaq_f32(c, a, b); }

INLINE f32x4 f32x4_round(f32x4 a) { return vrndnq_f32(a); }

INLINE f32x4 f32x4_bitcast(i32x4 a) {
  FORGET("+w", a);
  return vreinterpretq_f32_s32(a);
}

INLINE f32x4 f32x4_convert(i32x4 a) { return vcvtq_f32_s32(a); }

INLINE i32x4 i32x4_bitcast(f32x4 a) {
  FORGET("+w", a);
  return vreinterpretq_s32_f32(a);
}

INLINE i32x4 i32x4_truncate(f32x4 a) { return vcvtq_s32_f32(a); }

INLINE i32x4 i32x4_min(i32x4 a, i32x4 b) { return vminq_s32(a, b); }

INLINE i32x4 i32x4_max(i32x4 a, i32x4 b) { return vmaxq_s32(a, b); }

INLINE i32x4 i32x4_and(i32x4 a, i32x4 b) { return vandq_s32(a, b); }

INLINE i32x4 i32x4_or(i32x4 a, i32x4 b) { return vorrq_s32(a, b); }

INLINE i32x4 i32x4_xor(i32x4 a, i32x4 b) { return veorq_s32(a, b); }

INLINE i32x4 i32x4_shift_left(i32x4 a, i32x4 b) { return vshlq_s32(a, b); }

INLINE i32x4 i32x4_shift_right(i32x4 a, i32x4 b) { return vshlq_s32(a, vnegq_s32(b)); }

INLINE f32x4 f32x4_div(f32x4 a, f32x4 b) { EXACTLY(f32x4, "fdiv %0.4s, %1.4s, %2.4s", vdivq_f32(a, b)); }

INLINE f32x4 f32x4_sqrt(f32x4 a) { return vsqrtq_f32(a); }

INLINE i32x4 f32x4_lt(f32x4 a, f32x4 b) {
  EXACTLY(i32x4, "fcmgt %0.4s, %2.4s, %1.4s", vreinterpretq_s32_u32(vcltq_f32(a, b)));
}

INLINE i32x4 f32x4_le(f32x4 a, f32x4 b) {
  EXACTLY(i32x4, "fcmge %0.4s, %2.4s, %1.4s", vreinterpretq_s32_u32(vcleq_f32(a, b)));
}

INLINE i32x4 f32x4_eq(f32x4 a, f32x4 b) {
  EXACTLY(i32x4, "fcmeq %0.4s, %2.4s, %1.4s", vreinterpretq_s32_u32(vceqq_f32(a, b)));
}

INLINE i32x4 i32x4_lt(i32x4 a, i32x4 b) { return vreinterpretq_s32_u32(vcltq_s32(a, b)); }

INLINE i32x4 i32x4_eq(i32x4 a, i32x4 b) { return vreinterpretq_s32_u32(vceqq_s32(a, b)); }

INLINE i32x4 i32x4_select(i32x4 a, i32x4 b, i32x4 c) { return vbslq_s32(vreinterpretq_u32_s32(a), b, c); }

INLINE int i32x4_any(i32x4 mask) { return vminvq_s32(mask) != 0; }

INLINE i32x4 i32x4_zip_low(i32x4 a, i32x4 b) { return vzip1q_s32(a, b); }

INLINE i32x4 i32x4_zip_high(i32x4 a, i32x4 b) { return vzip2q_s32(a, b); }

INLINE i32x4 i32x4_evens(i32x4 a, i32x4 b) { return vuzp1q_s32(a, b); }

INLINE i32x4 i32x4_odds(i32x4 a, i32x4 b) { return vuzp2q_s32(a, b); }

INLINE f32x4 f32x4_from_f16(i32x4 a) { return vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(a))); }

INLINE f32x4 f32x4_load_f16(const uint16_t* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE i32x4 i32x4_to_f16(f32x4 a) {
  return vreinterpretq_s32_u32(vmovl_u16(vreinterpret_u16_f16(vcvt_f16_f32(a))));
}

INLINE float f16_decode(uint32_t code) {
  return vgetq_lane_f32(f32x4_from_f16(i32x4_splat((int32_t)code)), 0);
}

INLINE i32x4 i32x4_mul_high(i32x4 a, i32x4 b) {
  return vuzp2q_s32(vreinterpretq_s32_s64(vmull_s32(vget_low_s32(a), vget_low_s32(b))),
                    vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}

INLINE i32x4 i32x4_load(const void* from, int format) {
  if (size_of(format) == 1) {
    const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load_word(from)));
    return vmovl_s16(vget_low_s16(
        format == AS_I8 ? vmovl_s8(bytes) : vreinterpretq_s16_u16(vmovl_u8(vreinterpret_u8_s8(bytes)))));
  }
  if (format == AS_I16) return vmovl_s16(vld1_s16((const int16_t*)from));
  if (format == AS_U16) return vreinterpretq_s32_u32(vmovl_u16(vld1_u16((const uint16_t*)from)));
  return vreinterpretq_s32_s8(vld1q_s8((const int8_t*)from));
}

INLINE void i32x4_store(void* to, i32x4 a, int format) {
  const int16x4_t halves = vmovn_s32(a);
  const int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
  if (size_of(format) == 1) memcpy(to, &bytes, 4);
  if (size_of(format) == 2) memcpy(to, &halves, 8);
  if (size_of(format) == 4) memcpy(to, &a, 16);
}

INLINE float f32x4_sum(f32x4 a) { return vaddvq_f32(a); }

INLINE i32x4 dot_i8x16(i32x4 sum, i32x4 a, i32x4 b) {
  const int8x16_t x = vreinterpretq_s8_s32(a), w = vreinterpretq_s8_s32(b);
#if defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(sum, x, w);
#else
  return vaddq_s32(sum, vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w))),
                                   vpaddlq_s16(vmull_high_s8(x, w))));
#endif
}

typedef float64x2_t f64x4_half;

INLINE f64x4_half f64x4_half_splat(double a) { return vdupq_n_f64(a); }

INLINE f64x4_half f64x4_half_from_words(i32x4 a) {
  FORGET("+w", a);
  return vreinterpretq_f64_s32(a);
}

INLINE i32x4 f64x4_half_words(f64x4_half a) {
  FORGET("+w", a);
  return vreinterpretq_s32_f64(a);
}

INLINE f64x4_half f64x4_half_add(f64x4_half a, f64x4_half b) { return vaddq_f64(a, b); }

INLINE f64x4_half f64x4_half_sub(f64x4_half a, f64x4_half b) { return vsubq_f64(a, b); }

INLINE f64x4_half f64x4_half_mul(f64x4_half a, f64x4_half b) { return vmulq_f64(a, b); }

INLINE f64x4_half f64x4_half_fma(f64x4_half a, f64x4_half b, f64x4_half c) { return vfmaq_f64(c, a, b); }

INLINE f64x4_half f64x4_half_sqrt(f64x4_half a) { return vsqrtq_f64(a); }

INLINE f64x4_half f64x4_half_div(f64x4_half a, f64x4_half b) {
  EXACTLY(f64x4_half, "fdiv %0.2d, %1.2d, %2.2d", vdivq_f64(a, b));
}

INLINE i32x4 f64x4_half_lt(f64x4_half a, f64x4_half b) {
  EXACTLY(i32x4, "fcmgt %0.2d, %2.2d, %1.2d", vreinterpretq_s32_u64(vcltq_f64(a, b)));
}

INLINE i32x4 f64x4_half_eq(f64x4_half a, f64x4_half b) {
  EXACTLY(i32x4, "fcmeq %0.2d, %1.2d, %2.2d", vreinterpretq_s32_u64(vceqq_f64(a, b)));
}

INLINE f64x4 f64x4_from_f32(f32x4 a) { return f64x4_of(vcvt_f64_f32(vget_low_f32(a)), vcvt_high_f64_f32(a)); }

INLINE f32x4 f32x4_from_f64(f64x4 a) { return vcvt_high_f32_f64(vcvt_f32_f64(a.low), a.high); }
