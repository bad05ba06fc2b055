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

static inline int32_t dot_u8x4(int32_t sum, u8x4 x, u8x4 w) { return dot_taps(sum, x, AS_U8, w, 0, 4); }

static inline int32_t dot_i8x4(int32_t sum, i8x4 x, i8x4 w) { return dot_taps(sum, x, AS_I8, w, 0, 4); }

static inline int32_t dot_i16x4(int32_t sum, i16x4 x, i16x4 w) {
  for (int k = 0; k < 4; ++k)
    sum = i32_add(sum, load_as(x, k, AS_I16) * load_as(w, k % 2 * 2 + k / 2, AS_I8));
  return sum;
}
