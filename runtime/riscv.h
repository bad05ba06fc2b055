/* 32-bit RISC-V with the M extension. */

/* The value must be in a register at this point. Without that, gcc regroups sums until they spill. */
INLINE int32_t i32_held(int32_t a) {
  __asm__ volatile("" : : "r"(a));
  return a;
}

/* Hides where a pointer came from, so that loads stay relative to it. */
INLINE void* cursor(const void* at) {
  __asm__ volatile("" : "+r"(at));
  return (void*)(uintptr_t)at;
}
