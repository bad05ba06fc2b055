/* Vector functions that follow from the few that every instruction set defines. N is the number of lanes.
   An instruction set may define any of these itself. */

INLINE i32xN i32xN_ramp(void) {
  static const int32_t ramp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return i32xN_load(ramp, AS_32);
}

/* Lanes [begin, end) of the vector at `from + first`. The others are zero, and are not read. */
INLINE i32xN i32xN_load_part(const void* from, index_t first, index_t begin, index_t end, int format) {
  int32_t lanes[N] = {0};
  for (index_t k = begin; k < end; ++k) lanes[k] = load_as(from, first + k, format);
  return i32xN_load(lanes, AS_32);
}

INLINE void i32xN_store_part(void* to, i32xN a, index_t count, int format) {
  int32_t lanes[N];
  i32xN_store(lanes, a, format);
  copy_bytes(to, lanes, count * size_of(format));
}

INLINE i32xN i32xN_gather(const void* from, i32xN positions, index_t begin, index_t end, int format) {
  int32_t at[N], lanes[N] = {0};
  i32xN_store(at, positions, AS_32);
  for (index_t k = begin; k < end; ++k) lanes[k] = load_as(from, at[k], format);
  return i32xN_load(lanes, AS_32);
}

/* A value that should stay in a register. */
INLINE f32xN f32xN_held(f32xN a) { return a; }

/* a * b + c, where a and b fit in 16 bits. */
INLINE i32xN i32xN_fma16(i32xN a, i32xN b, i32xN c) { return i32xN_add(c, i32xN_mul(a, b)); }

INLINE i32xN i32xN_neg(i32xN a) { return i32xN_sub(i32xN_splat(0), a); }

INLINE i32xN i32xN_not(i32xN a) { return i32xN_xor(a, i32xN_splat(-1)); }

INLINE i32xN i32xN_abs(i32xN a) { return i32xN_max(a, i32xN_neg(a)); }

INLINE i32xN i32xN_le(i32xN a, i32xN b) { return i32xN_not(i32xN_lt(b, a)); }

INLINE i32xN i32xN_select(i32xN mask, i32xN a, i32xN b) {
  return i32xN_xor(b, i32xN_and(mask, i32xN_xor(a, b)));
}

INLINE f32xN f32xN_select(i32xN mask, f32xN a, f32xN b) {
  return f32xN_bitcast(i32xN_select(mask, i32xN_bitcast(a), i32xN_bitcast(b)));
}

INLINE f32xN f32xN_min(f32xN a, f32xN b) { return f32xN_select(f32xN_lt(a, b), a, b); }

INLINE f32xN f32xN_max(f32xN a, f32xN b) { return f32xN_select(f32xN_lt(b, a), a, b); }

INLINE f32xN f32xN_neg(f32xN a) { return f32xN_bitcast(i32xN_xor(i32xN_bitcast(a), i32xN_splat(INT32_MIN))); }

INLINE f32xN f32xN_abs(f32xN a) { return f32xN_bitcast(i32xN_and(i32xN_bitcast(a), i32xN_splat(INT32_MAX))); }

INLINE f32xN f32xN_floor(f32xN a) {
  const f32xN nearest = f32xN_round(a);
  return f32xN_select(f32xN_lt(a, nearest), f32xN_sub(nearest, f32xN_splat(1)), nearest);
}

INLINE f32xN f32xN_ceil(f32xN a) { return f32xN_neg(f32xN_floor(f32xN_neg(a))); }

INLINE f32xN f32xN_div(f32xN a, f32xN b) {
  float x[N], y[N];
  f32xN_store(x, a);
  f32xN_store(y, b);
  for (int k = 0; k < N; ++k) x[k] = f32_div(x[k], y[k]);
  return f32xN_load(x);
}

INLINE f32xN f32xN_sqrt(f32xN a) {
  float x[N];
  f32xN_store(x, a);
  for (int k = 0; k < N; ++k) x[k] = f32_sqrt(x[k]);
  return f32xN_load(x);
}

/* NaN passes through. */
INLINE f32xN f32xN_clamp(f32xN a, float low, float high) {
  return f32xN_min(f32xN_splat(high), f32xN_max(f32xN_splat(low), a));
}

/* Truncates, with zero for NaN. */
INLINE i32xN i32xN_saturate(f32xN a, f32xN low, f32xN high) {
  return i32xN_and(f32xN_eq(a, a), i32xN_truncate(f32xN_min(high, f32xN_max(low, a))));
}

INLINE f32xN f32xN_from_bf16(i32xN a) { return f32xN_bitcast(i32xN_shift_left(a, i32xN_splat(16))); }

INLINE f32xN f32xN_decode_f16(i32xN a) {
  const i32xN size = i32xN_and(a, i32xN_splat(0x7FFF)), moved = i32xN_shift_left(size, i32xN_splat(13));
  const i32xN rebias =
      i32xN_select(i32xN_lt(size, i32xN_splat(0x7C00)), i32xN_splat(112 << 23), i32xN_splat(224 << 23));
  const i32xN tiny = i32xN_bitcast(f32xN_mul(f32xN_convert(size), f32xN_splat(1.0f / 16777216)));
  const i32xN bits = i32xN_select(i32xN_lt(size, i32xN_splat(0x400)), tiny, i32xN_add(moved, rebias));
  return f32xN_bitcast(i32xN_or(bits, i32xN_shift_left(i32xN_xor(a, size), i32xN_splat(16))));
}

INLINE f32xN f32xN_from_f16(i32xN a) { return f32xN_decode_f16(a); }

INLINE f32xN f32xN_load_f16(const uint16_t* from) { return f32xN_from_f16(i32xN_load(from, AS_U16)); }

/* Drops the low bits, rounding to nearest even. */
INLINE i32xN i32xN_round_off(i32xN a, int bits) {
  const i32xN count = i32xN_splat(bits), odd = i32xN_and(i32xN_shift_right(a, count), i32xN_splat(1));
  return i32xN_shift_right(i32xN_add(i32xN_add(a, odd), i32xN_splat((1 << (bits - 1)) - 1)), count);
}

INLINE i32xN i32xN_to_bf16(f32xN a) {
  const i32xN rounded = i32xN_and(i32xN_round_off(i32xN_bitcast(a), 16), i32xN_splat(0xFFFF));
  return i32xN_select(f32xN_eq(a, a), rounded, i32xN_splat(0x7FC0));
}

/* Adding a half leaves a small number with the steps of a subnormal f16. */
INLINE i32xN i32xN_encode_f16(f32xN a) {
  const f32xN size = f32xN_min(f32xN_abs(a), f32xN_splat(65536)), half = f32xN_splat(0.5f);
  const i32xN sign = i32xN_and(i32xN_shift_right(i32xN_bitcast(a), i32xN_splat(16)), i32xN_splat(0x8000));
  const i32xN normal = i32xN_round_off(i32xN_sub(i32xN_bitcast(size), i32xN_splat(112 << 23)), 13);
  const i32xN tiny = i32xN_sub(i32xN_bitcast(f32xN_add(size, half)), i32xN_bitcast(half));
  const i32xN code = i32xN_select(f32xN_lt(size, f32xN_splat(1.0f / 16384)), tiny, normal);
  return i32xN_or(sign, i32xN_select(f32xN_eq(a, a), code, i32xN_splat(0x7E00)));
}

INLINE i32xN i32xN_to_f16(f32xN a) { return i32xN_encode_f16(a); }

/* a * 2^n for a whole n up to 252 in size, in two steps so that each power is a float. */
INLINE f32xN f32xN_scale(f32xN a, f32xN n) {
  const i32xN whole = i32xN_truncate(n), half = i32xN_shift_right(whole, i32xN_splat(1));
  const i32xN bias = i32xN_splat(127), place = i32xN_splat(23);
  a = f32xN_mul(a, f32xN_bitcast(i32xN_shift_left(i32xN_add(half, bias), place)));
  return f32xN_mul(a, f32xN_bitcast(i32xN_shift_left(i32xN_add(i32xN_sub(whole, half), bias), place)));
}

/* A step of Horner's rule. */
INLINE f32xN f32xN_horner(f32xN sum, f32xN x, float c) { return f32xN_fma(sum, x, f32xN_splat(c)); }

/* e^x = 2^n * e^r with |r| <= ln(2) / 2. This gives e^r. The logarithm comes in two parts, of which the
   first is exact, and the terms go in pairs, which shortens the chain that each operation waits on. */
INLINE f32xN f32xN_exp_rest(f32xN x, f32xN n) {
  const f32xN r = f32xN_fma(n, f32xN_splat(-1.42860677e-6f), f32xN_fma(n, f32xN_splat(-0.693145752f), x));
  const f32xN z = f32xN_mul(r, r);
  const f32xN high = f32xN_fma(f32xN_horner(f32xN_splat(0.0082902293f), r, 0.0418983902f), z,
                               f32xN_horner(f32xN_splat(0.1666764f), r, 0.499991462f));
  return f32xN_fma(high, z, f32xN_horner(f32xN_splat(0.999999705f), r, 1.0f));
}

INLINE f32xN f32xN_exp(f32xN a) {
  const f32xN x = f32xN_clamp(a, -150.0f, 89.0f), n = f32xN_round(f32xN_mul(x, f32xN_splat(1.44269504f)));
  return f32xN_scale(f32xN_exp_rest(x, n), n);
}

/* 1 + e^a, as a divisor: beside the 1 no small power counts, and from 2e38 on it may be infinite. */
INLINE f32xN f32xN_one_plus_exp(f32xN a) {
  const f32xN x = f32xN_clamp(a, -30.0f, 89.0f), n = f32xN_round(f32xN_mul(x, f32xN_splat(1.44269504f)));
  const i32xN power = i32xN_shift_left(i32xN_add(i32xN_truncate(n), i32xN_splat(127)), i32xN_splat(23));
  return f32xN_horner(f32xN_exp_rest(x, n), f32xN_bitcast(power), 1.0f);
}

/* Near zero a Taylor series, which keeps the digits that the subtraction would lose. */
INLINE f32xN f32xN_expm1(f32xN a) {
  f32xN p = f32xN_horner(f32xN_horner(f32xN_splat(1.0f / 5040), a, 1.0f / 720), a, 1.0f / 120);
  p = f32xN_horner(f32xN_horner(f32xN_horner(p, a, 1.0f / 24), a, 1.0f / 6), a, 0.5f);
  return f32xN_select(f32xN_lt(f32xN_abs(a), f32xN_splat(0.4f)), f32xN_mul(f32xN_horner(p, a, 1.0f), a),
                      f32xN_sub(f32xN_exp(a), f32xN_splat(1)));
}

INLINE i32xN f32xN_is_finite_positive(f32xN a) {
  const i32xN bits = i32xN_bitcast(a);
  return i32xN_and(i32xN_lt(i32xN_splat(0), bits), i32xN_lt(bits, i32xN_splat(0x7F800000)));
}

/* a = 2^n * m with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)). Some processors
   take a subnormal for zero, so only integer operations look at a: a subnormal is its bits times 2^-149. */
INLINE f32xN f32xN_log(f32xN a) {
  const f32xN one = f32xN_splat(1);
  const i32xN given = i32xN_bitcast(a), zero = i32xN_splat(0), root = i32xN_splat(0x3F3504F3);
  const i32xN tiny = i32xN_lt(given, i32xN_splat(0x800000));
  const i32xN bits = i32xN_sub(i32xN_bitcast(f32xN_select(tiny, f32xN_convert(given), a)), root);
  const i32xN n = i32xN_sub(i32xN_shift_right(bits, i32xN_splat(23)), i32xN_and(tiny, i32xN_splat(149)));
  const f32xN m = f32xN_bitcast(i32xN_add(i32xN_and(bits, i32xN_splat(0x7FFFFF)), root));
  const f32xN s = f32xN_div(f32xN_sub(m, one), f32xN_add(m, one)), z = f32xN_mul(s, s);
  /* Zero gives minus infinity, and a negative number all ones, which is a NaN. */
  const i32xN special = i32xN_select(i32xN_eq(i32xN_add(given, given), zero), i32xN_splat(-0x800000),
                                     i32xN_or(given, i32xN_lt(given, zero)));
  f32xN p = f32xN_horner(f32xN_horner(f32xN_splat(2.0f / 9), z, 2.0f / 7), z, 2.0f / 5);
  p = f32xN_mul(f32xN_horner(f32xN_horner(p, z, 2.0f / 3), z, 2.0f), s);
  return f32xN_select(f32xN_is_finite_positive(a), f32xN_fma(f32xN_convert(n), f32xN_splat(0.693147181f), p),
                      f32xN_bitcast(special));
}

/* What rounding took from 1 + a returns through the derivative. */
INLINE f32xN f32xN_log1p(f32xN a) {
  const f32xN one = f32xN_splat(1), sum = f32xN_add(a, one);
  const f32xN lost = f32xN_div(f32xN_sub(a, f32xN_sub(sum, one)), sum);
  return f32xN_add(f32xN_log(sum), f32xN_select(f32xN_is_finite_positive(sum), lost, f32xN_splat(0)));
}

/* This and erf are rational minimax fits up to where the function rounds to 1. Relative error: 4e-7. */
INLINE f32xN f32xN_tanh(f32xN a) {
  const f32xN x = f32xN_clamp(a, -9.0f, 9.0f), z = f32xN_mul(x, x);
  f32xN p = f32xN_horner(f32xN_horner(f32xN_splat(1.33547839e-8f), z, 2.06091809e-5f), z, 0.00349559449f);
  f32xN q = f32xN_horner(f32xN_horner(f32xN_splat(7.77661114e-7f), z, 0.000328564493f), z, 0.0258770082f);
  p = f32xN_horner(f32xN_horner(p, z, 0.133810312f), z, 1.0f);
  q = f32xN_horner(f32xN_horner(q, z, 0.467143476f), z, 1.0f);
  return f32xN_clamp(f32xN_div(f32xN_mul(f32xN_clamp(a, -9.0001f, 9.0001f), p), q), -1.0f, 1.0f);
}

INLINE f32xN f32xN_erf(f32xN a) {
  const f32xN x = f32xN_clamp(a, -4.0f, 4.0f), z = f32xN_mul(x, x);
  f32xN p = f32xN_horner(f32xN_horner(f32xN_splat(1.98678731e-6f), z, 0.00028456538f), z, 0.00388331921f);
  f32xN q = f32xN_horner(f32xN_horner(f32xN_splat(3.74201991e-5f), z, 0.00118556526f), z, 0.0152072012f);
  p = f32xN_horner(f32xN_horner(f32xN_horner(p, z, 0.05310167f), z, 0.193544477f), z, 1.12837911f);
  q = f32xN_horner(f32xN_horner(f32xN_horner(q, z, 0.115349762f), z, 0.504856884f), z, 1.0f);
  return f32xN_clamp(f32xN_div(f32xN_mul(f32xN_clamp(a, -4.0001f, 4.0001f), p), q), -1.0f, 1.0f);
}

INLINE float f32xN_sum(f32xN a) {
  float x[N];
  f32xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] += x[k];
  return x[0];
}

INLINE float f32xN_product(f32xN a) {
  float x[N];
  f32xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] *= x[k];
  return x[0];
}

INLINE float f32xN_greatest(f32xN a) {
  float x[N];
  f32xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] = f32_max(x[k], x[0]);
  return x[0];
}

INLINE float f32xN_least(f32xN a) {
  float x[N];
  f32xN_store(x, a);
  for (int k = 1; k < N; ++k) x[0] = f32_min(x[k], x[0]);
  return x[0];
}

INLINE int32_t i32xN_sum(i32xN a) {
  int32_t x[N];
  i32xN_store(x, a, AS_32);
  for (int k = 1; k < N; ++k) x[0] = i32_add(x[0], x[k]);
  return x[0];
}

INLINE int32_t i32xN_product(i32xN a) {
  int32_t x[N];
  i32xN_store(x, a, AS_32);
  for (int k = 1; k < N; ++k) x[0] = i32_mul(x[0], x[k]);
  return x[0];
}

INLINE int32_t i32xN_greatest(i32xN a) {
  int32_t x[N];
  i32xN_store(x, a, AS_32);
  for (int k = 1; k < N; ++k) x[0] = i32_max(x[k], x[0]);
  return x[0];
}

INLINE int32_t i32xN_least(i32xN a) {
  int32_t x[N];
  i32xN_store(x, a, AS_32);
  for (int k = 1; k < N; ++k) x[0] = i32_min(x[k], x[0]);
  return x[0];
}
