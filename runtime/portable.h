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

/* The operands of a dot instruction stay in memory. */
static inline int32_t dot_taps(int32_t sum, const void* x, int format, const void* w, int first, int taps) {
  for (int k = 0; k < taps; ++k) sum = i32_add(sum, load_as(x, k, format) * load_as(w, first + k, AS_I8));
  return sum;
}

typedef const void* u8xN;

typedef const void* i8xN;

typedef const void* i16xN;

static inline u8xN dot_u8xN_activations(const void* from) { return from; }

static inline u8xN dot_u8xN_weights(const void* from) { return from; }

static inline i8xN dot_i8xN_activations(const void* from) { return from; }

static inline i8xN dot_i8xN_weights(const void* from) { return from; }

static inline i16xN dot_i16xN_activations(const void* from) { return from; }

static inline i16xN dot_i16xN_weights(const void* from) { return from; }

static inline i8xN dot_across_i8xN_activations(const void* from) { return from; }

static inline i8xN dot_across_i8xN_weights(const void* from) { return from; }

static inline i32x16 dot_u8x64(i32x16 sum, u8x64 x, u8x64 w) {
  EACH_LANE(i32x16, 16, dot_taps(sum.lane[k], x, AS_U8, w, 4 * k, 4));
}

static inline i32x8 dot_i16x16(i32x8 sum, i16x16 x, i16x16 w) {
  EACH_LANE(i32x8, 8, dot_taps(sum.lane[k], x, AS_I16, w, 2 * k, 2));
}

static inline i32x4 dot_i8x16(i32x4 sum, i8x16 x, i8x16 w) {
  EACH_LANE(i32x4, 4, dot_taps(sum.lane[k], x, AS_I8, w, 4 * k, 4));
}

static inline int32_t dot_across_i8x16(int32_t sum, i8x16 x, i8x16 w) {
  return dot_taps(sum, x, AS_I8, w, 0, 16);
}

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
