/* Armv6-M, which has no long multiply. */

/* The value must be in a register at this point. Without that, gcc regroups sums until they spill. */
INLINE int32_t i32_held(int32_t a) {
#if defined(__GNUC__)
  __asm__ volatile("" : : "r"(a));
#endif
  return a;
}

/* From four 16-bit products, instead of a call into the C library. */
static inline int32_t i32_mul_high(int32_t a, int32_t b) {
  const int32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
  const int32_t middle = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
  return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16);
}
