/* Armv7-M and later: what every core with Thumb-2 has. */

INLINE int32_t saturate_i8(int32_t a) {
  __asm__("ssat %0, #8, %1" : "=r"(a) : "r"(a));
  return a;
}

INLINE int32_t saturate_u8(int32_t a) {
  __asm__("usat %0, #8, %1" : "=r"(a) : "r"(a));
  return a;
}

/* The count is a constant, but without optimisation the compiler does not know that here. */
INLINE int32_t shift_and_saturate_i8(int32_t a, int count) {
#if defined(__OPTIMIZE__)
  if (__builtin_constant_p(count)) {
    __asm__("ssat %0, #8, %1, asr %2" : "=r"(a) : "r"(a), "i"(count));
    return a;
  }
#endif
  return saturate_i8(a >> count);
}

/* The count is a constant, but without optimisation the compiler does not know that here. */
INLINE int32_t shift_and_saturate_u8(int32_t a, int count) {
#if defined(__OPTIMIZE__)
  if (__builtin_constant_p(count)) {
    __asm__("usat %0, #8, %1, asr %2" : "=r"(a) : "r"(a), "i"(count));
    return a;
  }
#endif
  return saturate_u8(a >> count);
}

INLINE index_t child_of(index_t node, uint32_t key, uint32_t word) {
  __asm__("cmp %2, %1\n adc %0, %0, %0" : "+r"(node) : "r"(key), "r"(word) : "cc");
  return node;
}

/* Hides where a pointer came from, so that loads stay relative to it. */
INLINE void* cursor(const void* at) {
  __asm__ volatile("" : "+r"(at));
  return (void*)(uintptr_t)at;
}

/* The value must be in a register at this point, which fixes the order of the instructions. */
INLINE int32_t i32_held(int32_t a) {
  __asm__ volatile("" : : "r"(a));
  return a;
}

typedef int32_t __attribute__((may_alias)) aliasing_word;

INLINE int32_t load_pair(const void* from) { return *(const aliasing_word*)from; }

INLINE int32_t load_aligned_bytes(const void* from) { return load_pair(from); }

INLINE void store_pair(void* to, int32_t word) { *(aliasing_word*)to = word; }

/* Where the core may not load it at once, gcc would copy the bytes through the stack for load_word. */
INLINE int32_t load_unaligned_bytes(const void* from) {
#if defined(__ARM_FEATURE_UNALIGNED)
  return load_word(from);
#else
  return word_of_bytes(from);
#endif
}

INLINE int32_t load_unaligned_pair(const void* from) { return load_unaligned_bytes(from); }

INLINE void copy_four_words(char* to, const char* from) {
  const int32_t a = i32_held(load_pair(from)), b = i32_held(load_pair(from + 4));
  const int32_t c = i32_held(load_pair(from + 8)), d = i32_held(load_pair(from + 12));
  store_pair(to, a);
  store_pair(to + 4, b);
  store_pair(to + 8, c);
  store_pair(to + 12, d);
}

/* The C libraries of microcontrollers often copy a byte at a time. Both addresses are multiples of four. */
KERNEL void copy_words(void* to, const void* from, index_t bytes) {
  char* target = (char*)to;
  const char* source = (const char*)from;
  for (; bytes >= 32; bytes -= 32, target += 32, source += 32) {
    copy_four_words(target, source);
    copy_four_words(target + 16, source + 16);
  }
  while (bytes-- > 0) *target++ = (char)i32_held(*source++);
}
