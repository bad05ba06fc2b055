/* Vectors of 64-bit numbers. They have N lanes like the others, and their comparisons give the same masks. */

/* Lanes [begin, end) of the 64-bit elements at `from + first`, copied to `lanes`. The others are zero. */
INLINE void i32xN_copy_wide_part(void* lanes, const void* from, index_t first, index_t begin, index_t end) {
  const index_t count = N;
  const i32xN low =
      i32xN_load_part(from, 2 * first, index_min(2 * begin, count), index_min(2 * end, count), AS_32);
  const i32xN high = i32xN_load_part(from, 2 * first + count, index_max(2 * begin - count, 0),
                                     index_max(2 * end - count, 0), AS_32);
  i32xN_store(lanes, low, AS_32);
  i32xN_store(bytes_at(lanes, 4 * count), high, AS_32);
}

INLINE f64xN f64xN_load_part(const double* from, index_t first, index_t begin, index_t end) {
  double lanes[N];
  i32xN_copy_wide_part(lanes, from, first, begin, end);
  return f64xN_load(lanes);
}

INLINE void f64xN_store_part(double* to, f64xN a, index_t count) {
  double lanes[N];
  f64xN_store(lanes, a);
  copy_bytes(to, lanes, 8 * count);
}

INLINE i32xN f64xN_le(f64xN a, f64xN b) { return i32xN_or(f64xN_lt(a, b), f64xN_eq(a, b)); }

INLINE f64xN f64xN_neg(f64xN a) { return f64xN_mul(a, f64xN_splat(-1)); }

INLINE f64xN f64xN_abs(f64xN a) { return f64xN_copy_sign(a, f64xN_splat(1)); }

/* A float holds either half of an integer exactly. */
INLINE f64xN f64xN_convert(i32xN a) {
  const i32xN low = i32xN_and(a, i32xN_splat(0xFFFF));
  return f64xN_add(f64xN_from_f32(f32xN_convert(i32xN_xor(a, low))), f64xN_from_f32(f32xN_convert(low)));
}

/* A step of Horner's rule. */
INLINE f64xN f64xN_horner(f64xN sum, f64xN x, double c) { return f64xN_fma(sum, x, f64xN_splat(c)); }

/* The n with x = n ln(2) + r, where |r| is about ln(2) / 2 at most. */
INLINE f32xN f64xN_exp_power(f64xN x) {
  return f32xN_round(f32xN_mul(f32xN_from_f64(x), f32xN_splat(1.44269504f)));
}

/* e^r - 1 by its Taylor series. The logarithm comes in two parts, of which the first has 32 bits. */
INLINE f64xN f64xN_expm1_rest(f64xN x, f32xN power) {
  const f64xN n = f64xN_from_f32(power);
  const f64xN r =
      f64xN_fma(n, f64xN_splat(-1.9082149292705877e-10), f64xN_fma(n, f64xN_splat(-0.6931471803691238), x));
  const f64xN z = f64xN_mul(r, r);
  f64xN even = f64xN_horner(f64xN_horner(f64xN_splat(1.0 / 479001600), z, 1.0 / 3628800), z, 1.0 / 40320);
  f64xN odd = f64xN_horner(f64xN_horner(f64xN_splat(1.0 / 6227020800.0), z, 1.0 / 39916800), z, 1.0 / 362880);
  even = f64xN_horner(f64xN_horner(f64xN_horner(even, z, 1.0 / 720), z, 1.0 / 24), z, 0.5);
  odd = f64xN_horner(f64xN_horner(f64xN_horner(odd, z, 1.0 / 5040), z, 1.0 / 120), z, 1.0 / 6);
  return f64xN_fma(f64xN_fma(odd, r, even), z, r);
}

/* The power of two is applied in two steps, so that each is a double. */
INLINE f64xN f64xN_exp(f64xN a) {
  const f64xN x = f64xN_min(f64xN_splat(710), f64xN_max(f64xN_splat(-746), a));
  const f32xN power = f64xN_exp_power(x);
  const i32xN n = i32xN_truncate(power), half = i32xN_shift_right_by(n, 1);
  const f64xN rest = f64xN_add(f64xN_expm1_rest(x, power), f64xN_splat(1));
  return f64xN_mul(f64xN_mul(rest, f64xN_power_of_two(half)), f64xN_power_of_two(i32xN_sub(n, half)));
}

/* tanh |a| = t / (t + 2) with t = e^(2 |a|) - 1. From 20 on, that rounds to 1. */
INLINE f64xN f64xN_tanh(f64xN a) {
  const f64xN x = f64xN_min(f64xN_splat(40), f64xN_abs(f64xN_add(a, a)));
  const f32xN power = f64xN_exp_power(x);
  const f64xN scale = f64xN_power_of_two(i32xN_truncate(power));
  const f64xN t = f64xN_fma(f64xN_expm1_rest(x, power), scale, f64xN_sub(scale, f64xN_splat(1)));
  return f64xN_copy_sign(f64xN_div(t, f64xN_add(t, f64xN_splat(2))), a);
}

INLINE double f64xN_sum(f64xN a) {
  double x[N];
  f64xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] += x[k];
  return x[0];
}

INLINE double f64xN_product(f64xN a) {
  double x[N];
  f64xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] *= x[k];
  return x[0];
}

INLINE double f64xN_greatest(f64xN a) {
  double x[N];
  f64xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] = f64_max(x[k], x[0]);
  return x[0];
}

INLINE double f64xN_least(f64xN a) {
  double x[N];
  f64xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] = f64_min(x[k], x[0]);
  return x[0];
}

/* The low words of all lanes, and the high ones. Most such integers are positions or masks that are about to
   be narrowed. */
typedef struct {
  i32xN low, high;
} i64xN;

INLINE i64xN i64xN_of(i32xN low, i32xN high) {
  i64xN a;
  a.low = low;
  a.high = high;
  return a;
}

INLINE i64xN i64xN_splat(int64_t a) {
  return i64xN_of(i32xN_splat((int32_t)(uint32_t)a), i32xN_splat((int32_t)(a >> 32)));
}

INLINE i64xN i64xN_load_part(const int64_t* from, index_t first, index_t begin, index_t end) {
  int64_t lanes[N];
  i32xN_copy_wide_part(lanes, from, first, begin, end);
  return i64xN_load(lanes);
}

INLINE void i64xN_store_part(int64_t* to, i64xN a, index_t count) {
  int64_t lanes[N];
  i64xN_store(lanes, a);
  copy_bytes(to, lanes, 8 * count);
}

INLINE i64xN i64xN_convert(i32xN a) { return i64xN_of(a, i32xN_shift_right_by(a, 31)); }

INLINE i32xN i32xN_from_i64(i64xN a) { return a.low; }

/* Saturates at the limit of a position, 2^31 - 1 on either side. */
INLINE i32xN i32xN_index_from_i64(i64xN a) {
  const i32xN fits = i32xN_eq(a.high, i32xN_shift_right_by(a.low, 31));
  const i32xN end = i32xN_xor(i32xN_shift_right_by(a.high, 31), i32xN_splat(INT32_MAX));
  return i32xN_max(i32xN_select(fits, a.low, end), i32xN_splat(-INT32_MAX));
}

INLINE i32xN i32xN_unsigned_lt(i32xN a, i32xN b) {
  return i32xN_lt(i32xN_xor(a, i32xN_splat(INT32_MIN)), i32xN_xor(b, i32xN_splat(INT32_MIN)));
}

/* A mask that holds is -1, so subtracting it carries. */
INLINE i64xN i64xN_add(i64xN a, i64xN b) {
  const i32xN low = i32xN_add(a.low, b.low);
  return i64xN_of(low, i32xN_sub(i32xN_add(a.high, b.high), i32xN_unsigned_lt(low, a.low)));
}

INLINE i64xN i64xN_sub(i64xN a, i64xN b) {
  const i32xN borrow = i32xN_unsigned_lt(a.low, b.low);
  return i64xN_of(i32xN_sub(a.low, b.low), i32xN_add(i32xN_sub(a.high, b.high), borrow));
}

INLINE i64xN i64xN_neg(i64xN a) { return i64xN_sub(i64xN_splat(0), a); }

INLINE i64xN i64xN_not(i64xN a) { return i64xN_of(i32xN_not(a.low), i32xN_not(a.high)); }

INLINE i64xN i64xN_and(i64xN a, i64xN b) {
  return i64xN_of(i32xN_and(a.low, b.low), i32xN_and(a.high, b.high));
}

INLINE i64xN i64xN_bitcast(f64xN a) {
  union {
    double real[N];
    int64_t bits[N];
  } lanes;
  f64xN_store(lanes.real, a);
  return i64xN_load(lanes.bits);
}

INLINE i32xN i64xN_eq(i64xN a, i64xN b) {
  return i32xN_and(i32xN_eq(a.low, b.low), i32xN_eq(a.high, b.high));
}

INLINE i32xN i64xN_lt(i64xN a, i64xN b) {
  return i32xN_select(i32xN_eq(a.high, b.high), i32xN_unsigned_lt(a.low, b.low), i32xN_lt(a.high, b.high));
}

INLINE i32xN i64xN_le(i64xN a, i64xN b) { return i32xN_not(i64xN_lt(b, a)); }

INLINE i64xN i64xN_select(i32xN mask, i64xN a, i64xN b) {
  return i64xN_of(i32xN_select(mask, a.low, b.low), i32xN_select(mask, a.high, b.high));
}

INLINE i64xN i64xN_min(i64xN a, i64xN b) { return i64xN_select(i64xN_lt(a, b), a, b); }

INLINE i64xN i64xN_max(i64xN a, i64xN b) { return i64xN_select(i64xN_lt(b, a), a, b); }
