/* What all the instruction sets of x86 share. */

/* Unless it tunes for a particular processor, gcc writes a `rep` instruction for a few hundred bytes, which
   takes three times as long as the C library. So it is not told the count. */
INLINE size_t library_count(index_t count) {
#if defined(__GNUC__) && !defined(__clang__)
  if (!__builtin_constant_p(count) || count > 128) __asm__("" : "+r"(count));
#endif
  return (size_t)count;
}

INLINE void copy_bytes(void* to, const void* from, index_t count) { memcpy(to, from, library_count(count)); }

INLINE void fill_bytes(void* to, int byte, index_t count) { memset(to, byte, library_count(count)); }
