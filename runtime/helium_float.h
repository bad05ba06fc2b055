/* Armv8.1-M with the floating-point vector extension, whose arithmetic takes subnormals for zero. */

typedef float32x4_t f32x4;

INLINE f32x4 f32x4_splat(float a) { return vdupq_n_f32(a); }

/* gcc 12 believes that the intrinsics for floats touch only the first element. It knows better of bytes. */
INLINE f32x4 f32x4_load(const float* from) {
#if defined(__clang__)
  return vld1q_f32(from);
#else
  return vreinterpretq_f32_s8(vldrbq_s8((const int8_t*)from));
#endif
}

INLINE void f32x4_store(float* to, f32x4 a) {
#if defined(__clang__)
  vst1q_f32(to, a);
#else
  vstrbq_s8((int8_t*)to, vreinterpretq_s8_f32(a));
#endif
}

/* Under -ffast-math clang reassociates these intrinsics whatever a pragma says, but not its operators. */
#if defined(__clang__)
#define IN_ORDER(with_operator, intrinsic) (with_operator)
#else
#define IN_ORDER(with_operator, intrinsic) (intrinsic)
#endif

INLINE f32x4 f32x4_add(f32x4 a, f32x4 b) { return IN_ORDER(a + b, vaddq_f32(a, b)); }

INLINE f32x4 f32x4_sub(f32x4 a, f32x4 b) { return IN_ORDER(a - b, vsubq_f32(a, b)); }

INLINE f32x4 f32x4_mul(f32x4 a, f32x4 b) { return IN_ORDER(a * b, vmulq_f32(a, b)); }

INLINE f32x4 f32x4_fma(f32x4 a, f32x4 b, f32x4 c) { return vfmaq_f32(c, a, b); }

INLINE f32x4 f32x4_round(f32x4 a) { return vrndnq_f32(a); }

INLINE f32x4 f32x4_bitcast(i32x4 a) {
  FORGET("+w", a);
  return vreinterpretq_f32_s32(a);
}

INLINE i32x4 i32x4_bitcast(f32x4 a) {
  FORGET("+w", a);
  return vreinterpretq_s32_f32(a);
}

/* clang 14 folds a power of two into a conversion next to it, and encodes the result wrongly. */
INLINE f32x4 unfused(f32x4 a) {
  __asm__("" : "+w"(a));
  return a;
}

INLINE f32x4 f32x4_convert(i32x4 a) { return unfused(vcvtq_f32_s32(a)); }

INLINE i32x4 i32x4_truncate(f32x4 a) { return vcvtq_s32_f32(unfused(a)); }

/* With a scalar on the left, clang 14 swaps the sides into "less", which holds for a NaN. */
INLINE mve_pred16_t exceeds(f32x4 a, f32x4 b) {
  return FINITE_MATH ? vcmpneq_n_s32(f32x4_lt(b, a), 0) : vcmpgtq_f32(unfused(a), b);
}

INLINE f32x4 f32x4_min(f32x4 a, f32x4 b) { return vpselq_f32(a, b, exceeds(b, a)); }

INLINE f32x4 f32x4_max(f32x4 a, f32x4 b) { return vpselq_f32(a, b, exceeds(a, b)); }

/* GNU as 2.40 doubles the register numbers of vcvtb, so with gcc these two convert within q0. */
INLINE f32x4 f32x4_from_f16(i32x4 a) {
#if defined(__clang__)
  return vcvtbq_f32_f16(vreinterpretq_f16_s32(a));
#else
  register f32x4 q0 __asm__("q0") = vreinterpretq_f32_s32(a);
  __asm__("vcvtb.f32.f16 %q0, %q0" : "+w"(q0));
  return q0;
#endif
}

INLINE i32x4 i32x4_to_f16(f32x4 a) {
#if defined(__clang__)
  return vreinterpretq_s32_f16(vcvtbq_f16_f32(vreinterpretq_f16_s32(i32x4_splat(0)), a));
#else
  register f32x4 q0 __asm__("q0") = a;
  __asm__("vcvtb.f16.f32 %q0, %q0" : "+w"(q0));
  return i32x4_and(vreinterpretq_s32_f32(q0), i32x4_splat(0xFFFF));
#endif
}
