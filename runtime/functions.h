/* Exponentials, logarithms and circular functions of vectors of floats. N is the number of lanes. */

/* a * 2^n for a whole n up to 252 in size, in two steps so that each power is a float. */
INLINE f32xN f32xN_scale(f32xN a, f32xN n) {
  const i32xN whole = i32xN_truncate(n), half = i32xN_shift_right_by(whole, 1);
  const i32xN bias = i32xN_splat(127);
  a = f32xN_mul(a, f32xN_bitcast(i32xN_shift_left_by(i32xN_add(half, bias), 23)));
  return f32xN_mul(a, f32xN_bitcast(i32xN_shift_left_by(i32xN_add(i32xN_sub(whole, half), bias), 23)));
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

/* `rest`, or 0 where e^a rounds to 0 anyway. That only matters to cores on which an underflow is slow. */
INLINE f32xN f32xN_unless_underflow(f32xN a, f32xN rest) {
  (void)a;
  return rest;
}

INLINE f32xN f32xN_exp(f32xN a) {
  const f32xN x = f32xN_clamp(a, -150.0f, 89.0f), n = f32xN_round(f32xN_mul(x, f32xN_splat(1.44269504f)));
  return f32xN_scale(f32xN_unless_underflow(a, f32xN_exp_rest(x, n)), n);
}

/* 1 + e^a, as a divisor: beside the 1 no small power counts, and from 2e38 on it may be infinite. */
INLINE f32xN f32xN_one_plus_exp(f32xN a) {
  const f32xN x = f32xN_clamp(a, -30.0f, 89.0f), n = f32xN_round(f32xN_mul(x, f32xN_splat(1.44269504f)));
  const i32xN power = i32xN_shift_left_by(i32xN_add(i32xN_truncate(n), i32xN_splat(127)), 23);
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
  const i32xN n = i32xN_sub(i32xN_shift_right_by(bits, 23), i32xN_and(tiny, i32xN_splat(149)));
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

/* `a` with its sign flipped where the top bit of `flip` is set. */
INLINE f32xN f32xN_flip(f32xN a, i32xN flip) {
  return f32xN_bitcast(i32xN_xor(i32xN_bitcast(a), i32xN_and(flip, i32xN_splat(INT32_MIN))));
}

/* sin(x + quarters * pi / 2) for 0 <= x <= 100000, by Taylor series around the nearest multiple of pi / 2.
   That number comes in parts of 8 bits, whose products with the multiple are exact. */
INLINE f32xN f32xN_sine_of_size(f32xN x, int quarters) {
  const f32xN n = f32xN_round(f32xN_mul(x, f32xN_splat(0.636619772f)));
  const i32xN quadrant = i32xN_add(i32xN_truncate(n), i32xN_splat(quarters));
  f32xN r = f32xN_fma(n, f32xN_splat(-4.84466553e-4f), f32xN_fma(n, f32xN_splat(-1.5703125f), x));
  f32xN z, sine, cosine;
  r = f32xN_fma(n, f32xN_splat(-9.89530236e-10f), f32xN_fma(n, f32xN_splat(6.40749931e-7f), r));
  r = f32xN_fma(n, f32xN_splat(-5.39030286e-15f), f32xN_fma(n, f32xN_splat(-2.55795385e-12f), r));
  z = f32xN_mul(r, r);
  sine = f32xN_horner(f32xN_horner(f32xN_splat(1.0f / 362880), z, -1.0f / 5040), z, 1.0f / 120);
  sine = f32xN_fma(f32xN_mul(f32xN_horner(sine, z, -1.0f / 6), z), r, r);
  cosine = f32xN_horner(f32xN_horner(f32xN_splat(-1.0f / 3628800), z, 1.0f / 40320), z, -1.0f / 720);
  cosine = f32xN_horner(f32xN_horner(f32xN_horner(cosine, z, 1.0f / 24), z, -0.5f), z, 1.0f);
  return f32xN_flip(f32xN_select(i32xN_shift_right_by(i32xN_shift_left_by(quadrant, 31), 31), cosine, sine),
                    i32xN_shift_left_by(quadrant, 30));
}

/* Larger angles need more digits of pi, which the C library has. */
KERNEL void library_sines(float* angles, int count, int quarters) {
  for (int k = 0; k < count; ++k) angles[k] = quarters ? cosf(angles[k]) : sinf(angles[k]);
}

INLINE f32xN f32xN_sine(f32xN a, int quarters) {
  const f32xN size = f32xN_abs(a);
  if (i32xN_any(f32xN_lt(f32xN_splat(100000), size))) {
    float angles[N];
    f32xN_store(angles, a);
    library_sines(angles, N, quarters);
    return f32xN_load(angles);
  }
  return f32xN_flip(f32xN_sine_of_size(size, quarters), quarters ? i32xN_splat(0) : i32xN_bitcast(a));
}

INLINE f32xN f32xN_sin(f32xN a) { return f32xN_sine(a, 0); }

INLINE f32xN f32xN_cos(f32xN a) { return f32xN_sine(a, 1); }

INLINE f32xN f32xN_tan(f32xN a) { return f32xN_div(f32xN_sin(a), f32xN_cos(a)); }

/* The angle is measured from the nearest of 0, pi / 4 and pi / 2, where a Taylor series converges quickly. */
INLINE f32xN f32xN_atan(f32xN a) {
  const f32xN x = f32xN_abs(a), one = f32xN_splat(1);
  const i32xN middle = f32xN_lt(f32xN_splat(0.414213562f), x), steep = f32xN_lt(f32xN_splat(2.41421356f), x);
  const f32xN above = f32xN_select(steep, f32xN_splat(-1), f32xN_select(middle, f32xN_sub(x, one), x));
  const f32xN t = f32xN_div(above, f32xN_select(steep, x, f32xN_select(middle, f32xN_add(x, one), one)));
  const f32xN start = f32xN_select(steep, f32xN_splat(1.57079633f),
                                   f32xN_select(middle, f32xN_splat(0.785398163f), f32xN_splat(0)));
  const f32xN z = f32xN_mul(t, t);
  f32xN p = f32xN_horner(f32xN_horner(f32xN_splat(1.0f / 17), z, -1.0f / 15), z, 1.0f / 13);
  p = f32xN_horner(f32xN_horner(f32xN_horner(p, z, -1.0f / 11), z, 1.0f / 9), z, -1.0f / 7);
  p = f32xN_horner(f32xN_horner(f32xN_horner(p, z, 1.0f / 5), z, -1.0f / 3), z, 1.0f);
  return f32xN_flip(f32xN_fma(p, t, start), i32xN_bitcast(a));
}

INLINE f32xN f32xN_asin(f32xN a) {
  const f32xN one = f32xN_splat(1);
  return f32xN_atan(f32xN_div(a, f32xN_sqrt(f32xN_mul(f32xN_sub(one, a), f32xN_add(one, a)))));
}

INLINE f32xN f32xN_acos(f32xN a) {
  const f32xN one = f32xN_splat(1);
  const f32xN half = f32xN_atan(f32xN_sqrt(f32xN_div(f32xN_sub(one, a), f32xN_add(one, a))));
  return f32xN_add(half, half);
}
