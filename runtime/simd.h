/* What the vector units of PCs and phones share. They are little-endian, can shuffle lanes, and hold a vector
   of doubles in two registers, its halves. N is the number of lanes. */

INLINE int32_t load_unaligned_bytes(const void* from) { return load_word(from); }

INLINE int32_t load_pair(const void* from) { return load_word(from); }

INLINE i32xN i32xN_load_bytes(const void* from) { return i32xN_load(from, AS_32); }

/* Puts each four of `count` numbers in the order 0, 2, 1, 3. */
INLINE void i32xN_interleave(int16_t* numbers, index_t count) {
  const index_t step = 2 * N;
  index_t k = 0;
  for (; k + step <= count; k += step)
    i32xN_store(numbers + k, i32xN_swap_middles(i32xN_load(numbers + k, AS_32)), AS_32);
  interleave_by_fours(numbers + k, count - k);
}

typedef struct {
  f64xN_half low, high;
} f64xN;

INLINE f64xN f64xN_of(f64xN_half low, f64xN_half high) {
  f64xN a;
  a.low = low;
  a.high = high;
  return a;
}

INLINE f64xN f64xN_from_words(i32xN low, i32xN high) {
  return f64xN_of(f64xN_half_from_words(low), f64xN_half_from_words(high));
}

INLINE f64xN f64xN_splat(double a) { return f64xN_of(f64xN_half_splat(a), f64xN_half_splat(a)); }

INLINE f64xN f64xN_load(const double* from) {
  return f64xN_from_words(i32xN_load(from, AS_32), i32xN_load(from + N / 2, AS_32));
}

INLINE void f64xN_store(double* to, f64xN a) {
  i32xN_store(to, f64xN_half_words(a.low), AS_32);
  i32xN_store(to + N / 2, f64xN_half_words(a.high), AS_32);
}

INLINE f64xN f64xN_add(f64xN a, f64xN b) {
  return f64xN_of(f64xN_half_add(a.low, b.low), f64xN_half_add(a.high, b.high));
}

INLINE f64xN f64xN_sub(f64xN a, f64xN b) {
  return f64xN_of(f64xN_half_sub(a.low, b.low), f64xN_half_sub(a.high, b.high));
}

INLINE f64xN f64xN_mul(f64xN a, f64xN b) {
  return f64xN_of(f64xN_half_mul(a.low, b.low), f64xN_half_mul(a.high, b.high));
}

INLINE f64xN f64xN_div(f64xN a, f64xN b) {
  return f64xN_of(f64xN_half_div(a.low, b.low), f64xN_half_div(a.high, b.high));
}

INLINE f64xN f64xN_fma(f64xN a, f64xN b, f64xN c) {
  return f64xN_of(f64xN_half_fma(a.low, b.low, c.low), f64xN_half_fma(a.high, b.high, c.high));
}

INLINE f64xN f64xN_sqrt(f64xN a) { return f64xN_of(f64xN_half_sqrt(a.low), f64xN_half_sqrt(a.high)); }

INLINE i32xN f64xN_lt(f64xN a, f64xN b) {
  return i32xN_evens(f64xN_half_lt(a.low, b.low), f64xN_half_lt(a.high, b.high));
}

INLINE i32xN f64xN_eq(f64xN a, f64xN b) {
  return i32xN_evens(f64xN_half_eq(a.low, b.low), f64xN_half_eq(a.high, b.high));
}

/* `a` where the mask of its half holds, and elsewhere `b`. */
INLINE f64xN f64xN_blend(i32xN low, i32xN high, f64xN a, f64xN b) {
  return f64xN_from_words(i32xN_select(low, f64xN_half_words(a.low), f64xN_half_words(b.low)),
                          i32xN_select(high, f64xN_half_words(a.high), f64xN_half_words(b.high)));
}

INLINE f64xN f64xN_select(i32xN mask, f64xN a, f64xN b) {
  return f64xN_blend(i32xN_zip_low(mask, mask), i32xN_zip_high(mask, mask), a, b);
}

INLINE f64xN f64xN_min(f64xN a, f64xN b) {
  return f64xN_blend(f64xN_half_lt(a.low, b.low), f64xN_half_lt(a.high, b.high), a, b);
}

INLINE f64xN f64xN_max(f64xN a, f64xN b) {
  return f64xN_blend(f64xN_half_lt(b.low, a.low), f64xN_half_lt(b.high, a.high), a, b);
}

INLINE f64xN f64xN_copy_sign(f64xN a, f64xN sign) {
  const i32xN bit = i32xN_zip_low(i32xN_splat(0), i32xN_splat(INT32_MIN));
  const i32xN low = f64xN_half_words(a.low), high = f64xN_half_words(a.high);
  return f64xN_from_words(i32xN_xor(low, i32xN_and(bit, i32xN_xor(low, f64xN_half_words(sign.low)))),
                          i32xN_xor(high, i32xN_and(bit, i32xN_xor(high, f64xN_half_words(sign.high)))));
}

INLINE f64xN f64xN_power_of_two(i32xN n) {
  const i32xN zero = i32xN_splat(0), high = i32xN_shift_left_by(i32xN_add(n, i32xN_splat(1023)), 20);
  return f64xN_from_words(i32xN_zip_low(zero, high), i32xN_zip_high(zero, high));
}

INLINE i64xN i64xN_load(const int64_t* from) {
  const i32xN first = i32xN_load(from, AS_32), second = i32xN_load(from + N / 2, AS_32);
  return i64xN_of(i32xN_evens(first, second), i32xN_odds(first, second));
}

INLINE void i64xN_store(int64_t* to, i64xN a) {
  i32xN_store(to, i32xN_zip_low(a.low, a.high), AS_32);
  i32xN_store(to + N / 2, i32xN_zip_high(a.low, a.high), AS_32);
}
