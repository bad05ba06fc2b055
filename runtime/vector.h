/* Vector functions that follow from the few that every instruction set defines. N is the number of lanes.
   An instruction set may define any of these itself. */

INLINE i32xN i32xN_ramp(void) {
  static const int32_t ramp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return i32xN_load(ramp, AS_32);
}

/* A vector of numbers that were just computed one by one. */
INLINE i32xN i32xN_from_lanes(const int32_t* lanes) { return i32xN_load(lanes, AS_32); }

/* Lanes [begin, end) of the elements `stride` apart from `from + first` on. The others are zero, and are not
   read. */
INLINE i32xN i32xN_load_lanes(const void* from, index_t first, index_t stride, index_t begin, index_t end,
                              int format) {
  int32_t lanes[N];
  UNROLLED
  for (int k = 0; k < N; ++k)
    lanes[k] = begin <= k && k < end ? load_as(from, first + k * stride, format) : 0;
  return i32xN_from_lanes(lanes);
}

INLINE i32xN i32xN_load_strided(const void* from, index_t first, index_t stride, index_t begin, index_t end,
                                int format) {
  return i32xN_load_lanes(from, first, stride, begin, end, format);
}

/* The same where a vector can be permuted. Elements that lie close together are picked from the few vectors
   that span them, of which the last overlaps the one before it so as to read nothing beyond. */
INLINE i32xN i32xN_load_permuted(const void* from, index_t first, index_t stride, index_t begin, index_t end,
                                 int format) {
  const index_t lanes = N, step = stride < 0 ? -stride : stride, lead = stride < 0 ? (lanes - 1) * step : 0;
  const index_t low = lead + (stride < 0 ? end - 1 : begin) * stride;
  const index_t high = lead + (stride < 0 ? begin : end - 1) * stride + 1;
  const i32xN places =
      i32xN_add(i32xN_mul(i32xN_ramp(), i32xN_splat((int32_t)stride)), i32xN_splat((int32_t)lead));
  i32xN picked = i32xN_splat(0);
  if (step == 0 || step > 4) return i32xN_load_lanes(from, first, stride, begin, end, format);
  UNROLLED
  for (int k = 0; k < 4; ++k) {
    const index_t start = index_min(k * lanes, (lanes - 1) * (step - 1));
    const index_t part_begin = index_min(index_max(low - start, 0), lanes);
    const index_t part_end = index_min(index_max(high - start, 0), lanes);
    const i32xN within = i32xN_sub(places, i32xN_splat((int32_t)start));
    if (k < step) {
      const i32xN part = part_end - part_begin == lanes
                             ? i32xN_load(masked_address(from, first - lead + start, format), format)
                             : i32xN_load_part(from, first - lead + start, part_begin, part_end, format);
      picked = i32xN_select(i32xN_lt(within, i32xN_splat(0)), picked, i32xN_permute(part, within));
    }
  }
  return picked;
}

INLINE i32xN i32xN_load_part(const void* from, index_t first, index_t begin, index_t end, int format) {
  return i32xN_load_lanes(from, first, 1, begin, end, format);
}

INLINE void i32xN_store_part(void* to, i32xN a, index_t count, int format) {
  int32_t lanes[N];
  i32xN_store(lanes, a, format);
  copy_bytes(to, lanes, count * size_of(format));
}

/* The elements at `positions` from `from + first` on, or zero where `mask` is. The gather instructions of x86
   are no faster than these single loads, and on many processors much slower. */
INLINE i32xN i32xN_gather(const void* from, index_t first, i32xN positions, i32xN mask, int format) {
  int32_t at[N], wanted[N], lanes[N];
  i32xN_store(at, positions, AS_32);
  if (!i32xN_any(i32xN_not(mask))) {
    UNROLLED
    for (int k = 0; k < N; ++k) lanes[k] = load_as(from, first + at[k], format);
    return i32xN_from_lanes(lanes);
  }
  i32xN_store(wanted, mask, AS_32);
  for (int k = 0; k < N; ++k) wanted[k] = wanted[k] ? load_as(from, first + at[k], format) : 0;
  return i32xN_load(wanted, AS_32);
}

/* The same for words whose positions probably rise slowly, as those of a resized row do. They are then picked
   from the few vectors that span them. */
INLINE i32xN i32xN_gather_near(const void* from, index_t first, i32xN positions, i32xN mask) {
  const int32_t lanes = N;
  int32_t at[N], span;
  i32xN within, inside, picked;
  i32xN_store(at, positions, AS_32);
  span = i32_add(i32_sub(at[N - 1], at[0]), 1);
  within = i32xN_sub(positions, i32xN_splat(at[0]));
  inside = i32xN_and(i32xN_lt(i32xN_splat(-1), within), i32xN_lt(within, i32xN_splat(span)));
  if (span > 8 * lanes || i32xN_any(i32xN_not(i32xN_and(mask, inside))))
    return i32xN_gather(from, first, positions, mask, AS_32);
  picked = i32xN_permute(i32xN_load_part(from, first + at[0], 0, i32_min(span, lanes), AS_32), within);
  for (int32_t done = lanes; done < span; done += lanes) {
    const i32xN part = i32xN_load_part(from, first + at[0] + done, 0, i32_min(span - done, lanes), AS_32);
    picked = i32xN_select(i32xN_lt(within, i32xN_splat(done)), picked, i32xN_permute(part, within));
  }
  return picked;
}

INLINE int i32xN_any(i32xN mask) { return i32xN_sum(mask) != 0; }

/* An instruction set defines these two, or the two that follow. */
INLINE i32xN i32xN_shift_left_by(i32xN a, int count) { return i32xN_shift_left(a, i32xN_splat(count)); }

INLINE i32xN i32xN_shift_right_by(i32xN a, int count) { return i32xN_shift_right(a, i32xN_splat(count)); }

INLINE i32xN i32xN_shift_left(i32xN a, i32xN b) {
  int32_t lanes[N], counts[N];
  i32xN_store(lanes, a, AS_32);
  i32xN_store(counts, b, AS_32);
  UNROLLED
  for (int k = 0; k < N; ++k) lanes[k] = (int32_t)((uint32_t)lanes[k] << (counts[k] & 31));
  return i32xN_from_lanes(lanes);
}

INLINE i32xN i32xN_shift_right(i32xN a, i32xN b) {
  int32_t lanes[N], counts[N];
  i32xN_store(lanes, a, AS_32);
  i32xN_store(counts, b, AS_32);
  UNROLLED
  for (int k = 0; k < N; ++k) lanes[k] >>= counts[k] & 31;
  return i32xN_from_lanes(lanes);
}

/* The number in `bits` bits of each word from bit `first` on. */
INLINE f32xN f32xN_convert_field(i32xN words, int first, int bits, int is_signed) {
  const int unused = 32 - bits;
  if (is_signed)
    return f32xN_convert(i32xN_shift_right_by(i32xN_shift_left_by(words, unused - first), unused));
  return f32xN_convert(i32xN_and(i32xN_shift_right_by(words, first), i32xN_splat((1 << bits) - 1)));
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

/* The same into the whole range of an i32, whose greatest value is no float. */
INLINE i32xN i32xN_from_f32(f32xN a) {
  const i32xN within = i32xN_saturate(a, f32xN_splat(-2147483648.0f), f32xN_splat(2147483520.0f));
  return i32xN_select(f32xN_le(f32xN_splat(2147483648.0f), a), i32xN_splat(INT32_MAX), within);
}

INLINE f32xN f32xN_from_bf16(i32xN a) { return f32xN_bitcast(i32xN_shift_left_by(a, 16)); }

INLINE f32xN f32xN_decode_f16(i32xN a) {
  const i32xN size = i32xN_and(a, i32xN_splat(0x7FFF)), moved = i32xN_shift_left_by(size, 13);
  const i32xN rebias =
      i32xN_select(i32xN_lt(size, i32xN_splat(0x7C00)), i32xN_splat(112 << 23), i32xN_splat(224 << 23));
  const i32xN tiny = i32xN_bitcast(f32xN_mul(f32xN_convert(size), f32xN_splat(1.0f / 16777216)));
  const i32xN bits = i32xN_select(i32xN_lt(size, i32xN_splat(0x400)), tiny, i32xN_add(moved, rebias));
  return f32xN_bitcast(i32xN_or(bits, i32xN_shift_left_by(i32xN_xor(a, size), 16)));
}

INLINE f32xN f32xN_from_f16(i32xN a) { return f32xN_decode_f16(a); }

INLINE f32xN f32xN_splat_f16(uint32_t code) { return f32xN_splat(f16_decode(code)); }

INLINE f32xN f32xN_load_f16(const uint16_t* from) { return f32xN_from_f16(i32xN_load(from, AS_U16)); }

/* Drops the low bits, rounding to nearest even. */
INLINE i32xN i32xN_round_off(i32xN a, int bits) {
  const i32xN odd = i32xN_and(i32xN_shift_right_by(a, bits), i32xN_splat(1));
  return i32xN_shift_right_by(i32xN_add(i32xN_add(a, odd), i32xN_splat((1 << (bits - 1)) - 1)), bits);
}

INLINE i32xN i32xN_to_bf16(f32xN a) {
  const i32xN rounded = i32xN_and(i32xN_round_off(i32xN_bitcast(a), 16), i32xN_splat(0xFFFF));
  return i32xN_select(f32xN_eq(a, a), rounded, i32xN_splat(0x7FC0));
}

/* Adding a half leaves a small number with the steps of a subnormal f16. */
INLINE i32xN i32xN_encode_f16(f32xN a) {
  const f32xN size = f32xN_min(f32xN_abs(a), f32xN_splat(65536)), half = f32xN_splat(0.5f);
  const i32xN sign = i32xN_and(i32xN_shift_right_by(i32xN_bitcast(a), 16), i32xN_splat(0x8000));
  const i32xN normal = i32xN_round_off(i32xN_sub(i32xN_bitcast(size), i32xN_splat(112 << 23)), 13);
  const i32xN tiny = i32xN_sub(i32xN_bitcast(f32xN_add(size, half)), i32xN_bitcast(half));
  const i32xN code = i32xN_select(f32xN_lt(size, f32xN_splat(1.0f / 16384)), tiny, normal);
  return i32xN_or(sign, i32xN_select(f32xN_eq(a, a), code, i32xN_splat(0x7E00)));
}

INLINE i32xN i32xN_to_f16(f32xN a) { return i32xN_encode_f16(a); }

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
