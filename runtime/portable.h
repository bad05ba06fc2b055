/* Vectors for any C compiler: right, but slow. They stand in where an instruction set's feature test fails.
   N is the number of lanes. */

typedef struct {
  float lane[N];
} f32xN;

typedef struct {
  int32_t lane[N];
} i32xN;

#define EACH_LANE(type, lanes, value)                    \
  type r;                                                \
  for (int k = 0; k < (lanes); ++k) r.lane[k] = (value); \
  return r

static inline f32xN f32xN_splat(float a) { EACH_LANE(f32xN, N, a); }

static inline i32xN i32xN_splat(int32_t a) { EACH_LANE(i32xN, N, a); }

static inline f32xN f32xN_load(const float* from) { EACH_LANE(f32xN, N, from[k]); }

static inline i32xN i32xN_load(const void* from, int format) {
  EACH_LANE(i32xN, N, load_as(from, k, format));
}

static inline void f32xN_store(float* to, f32xN a) { memcpy(to, a.lane, sizeof a.lane); }

static inline void i32xN_store(void* to, i32xN a, int format) {
  for (int k = 0; k < N; ++k) store_as(to, k, a.lane[k], format);
}

static inline f32xN f32xN_add(f32xN a, f32xN b) { EACH_LANE(f32xN, N, a.lane[k] + b.lane[k]); }

static inline f32xN f32xN_sub(f32xN a, f32xN b) { EACH_LANE(f32xN, N, a.lane[k] - b.lane[k]); }

static inline f32xN f32xN_mul(f32xN a, f32xN b) { EACH_LANE(f32xN, N, a.lane[k] * b.lane[k]); }

static inline f32xN f32xN_fma(f32xN a, f32xN b, f32xN c) {
  EACH_LANE(f32xN, N, a.lane[k] * b.lane[k] + c.lane[k]);
}

static inline f32xN f32xN_min(f32xN a, f32xN b) { EACH_LANE(f32xN, N, f32_min(a.lane[k], b.lane[k])); }

static inline f32xN f32xN_max(f32xN a, f32xN b) { EACH_LANE(f32xN, N, f32_max(a.lane[k], b.lane[k])); }

static inline f32xN f32xN_round(f32xN a) { EACH_LANE(f32xN, N, f32_round(a.lane[k])); }

static inline i32xN f32xN_lt(f32xN a, f32xN b) { EACH_LANE(i32xN, N, -f32_lt(a.lane[k], b.lane[k])); }

static inline i32xN f32xN_le(f32xN a, f32xN b) { EACH_LANE(i32xN, N, -f32_le(a.lane[k], b.lane[k])); }

static inline i32xN f32xN_eq(f32xN a, f32xN b) { EACH_LANE(i32xN, N, -f32_eq(a.lane[k], b.lane[k])); }

static inline f32xN f32xN_bitcast(i32xN a) { EACH_LANE(f32xN, N, f32_from_bits((uint32_t)a.lane[k])); }

static inline f32xN f32xN_convert(i32xN a) { EACH_LANE(f32xN, N, (float)a.lane[k]); }

static inline i32xN i32xN_bitcast(f32xN a) { EACH_LANE(i32xN, N, (int32_t)f32_to_bits(a.lane[k])); }

static inline i32xN i32xN_truncate(f32xN a) {
  EACH_LANE(i32xN, N, i32_from_f32(a.lane[k], INT32_MIN, INT32_MAX));
}

static inline i32xN i32xN_add(i32xN a, i32xN b) { EACH_LANE(i32xN, N, i32_add(a.lane[k], b.lane[k])); }

static inline i32xN i32xN_sub(i32xN a, i32xN b) { EACH_LANE(i32xN, N, i32_sub(a.lane[k], b.lane[k])); }

static inline i32xN i32xN_mul(i32xN a, i32xN b) { EACH_LANE(i32xN, N, i32_mul(a.lane[k], b.lane[k])); }

static inline i32xN i32xN_mul_high(i32xN a, i32xN b) {
  EACH_LANE(i32xN, N, i32_mul_high(a.lane[k], b.lane[k]));
}

static inline i32xN i32xN_min(i32xN a, i32xN b) { EACH_LANE(i32xN, N, i32_min(a.lane[k], b.lane[k])); }

static inline i32xN i32xN_max(i32xN a, i32xN b) { EACH_LANE(i32xN, N, i32_max(a.lane[k], b.lane[k])); }

static inline i32xN i32xN_and(i32xN a, i32xN b) { EACH_LANE(i32xN, N, a.lane[k] & b.lane[k]); }

static inline i32xN i32xN_or(i32xN a, i32xN b) { EACH_LANE(i32xN, N, a.lane[k] | b.lane[k]); }

static inline i32xN i32xN_xor(i32xN a, i32xN b) { EACH_LANE(i32xN, N, a.lane[k] ^ b.lane[k]); }

static inline i32xN i32xN_shift_left(i32xN a, i32xN b) {
  EACH_LANE(i32xN, N, (int32_t)((uint32_t)a.lane[k] << (b.lane[k] & 31)));
}

static inline i32xN i32xN_shift_right(i32xN a, i32xN b) {
  EACH_LANE(i32xN, N, a.lane[k] >> (b.lane[k] & 31));
}

static inline i32xN i32xN_lt(i32xN a, i32xN b) { EACH_LANE(i32xN, N, -(a.lane[k] < b.lane[k])); }

static inline i32xN i32xN_eq(i32xN a, i32xN b) { EACH_LANE(i32xN, N, -(a.lane[k] == b.lane[k])); }

static inline i32xN i32xN_zip_low(i32xN a, i32xN b) { EACH_LANE(i32xN, N, (k % 2 ? b : a).lane[k / 2]); }

static inline i32xN i32xN_zip_high(i32xN a, i32xN b) {
  EACH_LANE(i32xN, N, (k % 2 ? b : a).lane[(k + N) / 2]);
}

static inline i32xN i32xN_permute(i32xN a, i32xN places) {
  EACH_LANE(i32xN, N, a.lane[places.lane[k] & (N - 1)]);
}

typedef struct {
  double lane[N];
} f64xN;

static inline f64xN f64xN_splat(double a) { EACH_LANE(f64xN, N, a); }

static inline f64xN f64xN_load(const double* from) {
  f64xN a;
  memcpy(a.lane, from, sizeof a.lane);
  return a;
}

static inline void f64xN_store(double* to, f64xN a) { memcpy(to, a.lane, sizeof a.lane); }

static inline f64xN f64xN_add(f64xN a, f64xN b) { EACH_LANE(f64xN, N, a.lane[k] + b.lane[k]); }

static inline f64xN f64xN_sub(f64xN a, f64xN b) { EACH_LANE(f64xN, N, a.lane[k] - b.lane[k]); }

static inline f64xN f64xN_mul(f64xN a, f64xN b) { EACH_LANE(f64xN, N, a.lane[k] * b.lane[k]); }

static inline f64xN f64xN_div(f64xN a, f64xN b) { EACH_LANE(f64xN, N, f64_div(a.lane[k], b.lane[k])); }

static inline f64xN f64xN_fma(f64xN a, f64xN b, f64xN c) { return f64xN_add(f64xN_mul(a, b), c); }

static inline f64xN f64xN_sqrt(f64xN a) { EACH_LANE(f64xN, N, sqrt(a.lane[k])); }

static inline f64xN f64xN_min(f64xN a, f64xN b) { EACH_LANE(f64xN, N, f64_min(a.lane[k], b.lane[k])); }

static inline f64xN f64xN_max(f64xN a, f64xN b) { EACH_LANE(f64xN, N, f64_max(a.lane[k], b.lane[k])); }

static inline i32xN f64xN_lt(f64xN a, f64xN b) { EACH_LANE(i32xN, N, -f64_lt(a.lane[k], b.lane[k])); }

static inline i32xN f64xN_eq(f64xN a, f64xN b) { EACH_LANE(i32xN, N, -f64_eq(a.lane[k], b.lane[k])); }

static inline f64xN f64xN_select(i32xN mask, f64xN a, f64xN b) {
  EACH_LANE(f64xN, N, mask.lane[k] ? a.lane[k] : b.lane[k]);
}

static inline f64xN f64xN_copy_sign(f64xN a, f64xN sign) {
  EACH_LANE(f64xN, N,
            f64_from_bits(f64_to_bits(a.lane[k]) << 1 >> 1 | f64_to_bits(sign.lane[k]) >> 63 << 63));
}

static inline f64xN f64xN_power_of_two(i32xN n) {
  EACH_LANE(f64xN, N, f64_from_bits((uint64_t)i32_add(n.lane[k], 1023) << 52));
}

static inline f64xN f64xN_from_f32(f32xN a) { EACH_LANE(f64xN, N, (double)a.lane[k]); }

static inline f32xN f32xN_from_f64(f64xN a) { EACH_LANE(f32xN, N, (float)a.lane[k]); }

static inline i64xN i64xN_load(const int64_t* from) {
  int64_t lanes[N];
  i64xN a;
  memcpy(lanes, from, sizeof lanes);
  for (int k = 0; k < N; ++k) {
    a.low.lane[k] = (int32_t)(uint32_t)lanes[k];
    a.high.lane[k] = (int32_t)(lanes[k] >> 32);
  }
  return a;
}

static inline void i64xN_store(int64_t* to, i64xN a) {
  for (int k = 0; k < N; ++k) to[k] = (int64_t)((uint64_t)a.high.lane[k] << 32 | (uint32_t)a.low.lane[k]);
}

/* Each lane of a dot instruction's operands is a word of four bytes or of two 16-bit numbers. */
static inline i32xN i32xN_load_bytes(const void* from) {
  EACH_LANE(i32xN, N, word_of_bytes((const char*)from + sizeof(int32_t) * (size_t)k));
}

static inline i32xN i32xN_even_bytes(i32xN a) { EACH_LANE(i32xN, N, even_i8_pair(a.lane[k])); }

static inline i32xN i32xN_odd_bytes(i32xN a) { EACH_LANE(i32xN, N, odd_i8_pair(a.lane[k])); }

static inline void i32xN_interleave(int16_t* numbers, index_t count) { interleave_by_fours(numbers, count); }

static inline int32_t dot_u8_word(int32_t sum, int32_t x, int32_t w) {
  return dual_mac(dual_mac(sum, even_u8_pair(x), even_i8_pair(w)), odd_u8_pair(x), odd_i8_pair(w));
}

static inline int32_t dot_i8_word(int32_t sum, int32_t x, int32_t w) {
  return dual_mac(dual_mac(sum, even_i8_pair(x), even_i8_pair(w)), odd_i8_pair(x), odd_i8_pair(w));
}

static inline i32x16 dot_u8x64(i32x16 sum, i32x16 x, i32x16 w) {
  EACH_LANE(i32x16, 16, dot_u8_word(sum.lane[k], x.lane[k], w.lane[k]));
}

static inline i32x16 dot_u4x64(i32x16 sum, i32x16 x, i32x16 w) { return dot_u8x64(sum, w, x); }

static inline i32x8 dot_u4x32(i32x8 sum, i32x8 x, i32x8 w) {
  EACH_LANE(i32x8, 8, dot_i8_word(sum.lane[k], x.lane[k], w.lane[k]));
}

static inline i32x16 dot_i16x32(i32x16 sum, i32x16 x, i32x16 w) {
  EACH_LANE(i32x16, 16, dual_mac(sum.lane[k], x.lane[k], w.lane[k]));
}

static inline i32x8 dot_i16x16(i32x8 sum, i32x8 x, i32x8 w) {
  EACH_LANE(i32x8, 8, dual_mac(sum.lane[k], x.lane[k], w.lane[k]));
}

static inline i32x4 dot_i16x8(i32x4 sum, i32x4 x, i32x4 w) {
  EACH_LANE(i32x4, 4, dual_mac(sum.lane[k], x.lane[k], w.lane[k]));
}

static inline i32x4 dot_i8x16(i32x4 sum, i32x4 x, i32x4 w) {
  EACH_LANE(i32x4, 4, dot_i8_word(sum.lane[k], x.lane[k], w.lane[k]));
}

/* The operands of a dot instruction across lanes stay in memory. Each byte of one has a weight, or two. */
typedef struct {
  const int8_t* bytes;
  int left; /* The shifts that leave a signed nibble, or 0. */
  int right;
} i8x16;

static inline i8x16 unpacked_bytes(const int8_t* from, int left, int right) {
  const i8x16 operand = {from, left, right};
  return operand;
}

static inline i8x16 dot_across_i8x16_operand(const int8_t* from) { return unpacked_bytes(from, 0, 0); }

static inline i8x16 dot_across_i8x16_low_nibbles(const int8_t* from) { return unpacked_bytes(from, 4, 4); }

static inline i8x16 dot_across_i8x16_high_nibbles(const int8_t* from) { return unpacked_bytes(from, 0, 4); }

static inline int32_t dot_across_i8x16(int32_t sum, i8x16 x, i8x16 w) {
  for (int k = 0; k < 16; ++k) {
    const int32_t weight = i32_shift_right((int8_t)((uint8_t)w.bytes[k] << w.left), w.right);
    sum = i32_add(sum, x.bytes[k] * weight);
  }
  return sum;
}

typedef const void* i16x8;

static inline i16x8 dot_across_i16x8_operand(const int16_t* from) { return from; }

static inline i16x8 dot_across_i16x8_weights(const int8_t* from) { return from; }

static inline int32_t dot_across_i16x8(int32_t sum, i16x8 x, i16x8 w) {
  for (int k = 0; k < 8; ++k) sum = i32_add(sum, ((const int16_t*)x)[k] * ((const int8_t*)w)[k]);
  return sum;
}

/* One nibble of each byte of a word, in the upper half of that byte. */
INLINE int32_t high_nibbles(int32_t word) { return (int32_t)((uint32_t)word & 0xF0F0F0F0u); }

INLINE int32_t low_nibbles(int32_t word) { return high_nibbles((int32_t)((uint32_t)word << 4)); }

/* In either byte order, the first element of a pair or of four bytes is the lowest of its word. */
INLINE int32_t word_of_bytes(const void* from) {
  const uint8_t* byte = (const uint8_t*)from;
  return (int32_t)(byte[0] | (uint32_t)byte[1] << 8 | (uint32_t)byte[2] << 16 | (uint32_t)byte[3] << 24);
}

INLINE int32_t load_aligned_bytes(const void* from) { return word_of_bytes(from); }

INLINE int32_t load_unaligned_bytes(const void* from) { return word_of_bytes(from); }

INLINE int32_t load_pair(const void* from) {
  const uint16_t* half = (const uint16_t*)from;
  return (int32_t)(half[0] | (uint32_t)half[1] << 16);
}

INLINE int32_t load_unaligned_pair(const void* from) { return load_pair(from); }

INLINE void store_pair(void* to, int32_t pair) {
  uint16_t* half = (uint16_t*)to;
  half[0] = (uint16_t)pair;
  half[1] = (uint16_t)((uint32_t)pair >> 16);
}

/* Bytes 0 and 2 of a word, each extended to 16 bits. */
INLINE int32_t even_u8_pair(int32_t word) { return word & 0x00FF00FF; }

INLINE int32_t odd_u8_pair(int32_t word) { return even_u8_pair(word >> 8); }

INLINE int32_t even_i8_pair(int32_t word) { return even_u8_pair(word) | i32_mul(word & 0x00800080, 0x1FE); }

INLINE int32_t odd_i8_pair(int32_t word) { return even_i8_pair(word >> 8); }

/* Adds the products of the low halves and of the high halves. */
INLINE int32_t dual_mac(int32_t sum, int32_t x, int32_t w) {
  return i32_add(i32_add(sum, (int32_t)(int16_t)x * (int16_t)w), (x >> 16) * (w >> 16));
}
