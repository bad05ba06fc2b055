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

/* On Intel's cores a result that underflows takes a hundred times as long, as that of a masked score would.
 */
INLINE f32xN f32xN_unless_underflow(f32xN a, f32xN rest) {
  return f32xN_select(f32xN_lt(a, f32xN_splat(-104.0f)), f32xN_splat(0.0f), rest);
}
