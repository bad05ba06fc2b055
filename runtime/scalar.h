/* Scalar helpers. Each paragraph of a runtime header defines one name, and the code generator pastes those
   that a model uses. The first paragraph is left out, except for what an instruction set includes there.
   compiler/target/runtime_table.cc declares the names that generated code may use. */

/* Unused: only one branch of an #if may call a helper. */
#if (defined(__GNUC__) || defined(__clang__)) && !defined(__TINYC__)
#define INLINE static inline __attribute__((always_inline, unused))
#else
#define INLINE static inline
#endif

/* Kernels stay apart: that bounds the stack, and the arena may hold another type in each. */
#if (defined(__GNUC__) || defined(__clang__)) && !defined(__TINYC__)
#define KERNEL static __attribute__((noinline))
#else
#define KERNEL static
#endif

#define PLAIN_FOR for

/* Before a short loop over lanes or vectors, whose arrays can then live in registers. */
#if defined(__clang__) && defined(__OPTIMIZE__)
#define UNROLLED _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__TINYC__)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

#if defined(__GNUC__) || defined(__clang__)
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#else
#define ALIGNED(bytes)
#endif

#if PTRDIFF_MAX >= INT32_MAX
typedef ptrdiff_t index_t;
#else
typedef int32_t index_t;
#endif

/* What the memory behind a vector holds: bytes per element, negative where they are signed. */
enum { AS_I8 = -1, AS_U8 = 1, AS_I16 = -2, AS_U16 = 2, AS_32 = 4 };

INLINE int size_of(int format) { return format < 0 ? -format : format; }

INLINE void copy_bytes(void* to, const void* from, index_t count) { memcpy(to, from, (size_t)count); }

INLINE void copy_words(void* to, const void* from, index_t bytes) { copy_bytes(to, from, bytes); }

INLINE void move_bytes(void* to, const void* from, index_t count) { memmove(to, from, (size_t)count); }

INLINE void* bytes_at(void* base, index_t offset) { return (char*)base + offset; }

INLINE void fill_bytes(void* to, int byte, index_t count) { memset(to, byte, (size_t)count); }

INLINE void* cursor(const void* at) { return (void*)(uintptr_t)at; }

INLINE int32_t i32_held(int32_t a) { return a; }

INLINE float f32_unfused_mul(float a, float b) { return a * b; }

INLINE float f32_unfused_add(float a, float b) { return a + b; }

/* A hint, so the address may lie outside the array. */
INLINE void prefetch(const void* from, int64_t bytes) {
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch((const void*)((uintptr_t)from + (uintptr_t)bytes), 0, 2);
#else
  (void)from, (void)bytes;
#endif
}

/* The same, into the first cache. */
INLINE void prefetch_near(const void* from, int64_t bytes) {
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch((const void*)((uintptr_t)from + (uintptr_t)bytes), 0, 3);
#else
  (void)from, (void)bytes;
#endif
}

/* Four bytes at any address. */
INLINE int32_t load_word(const void* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return word;
}

/* memmove for multiples of 16 bytes. The C libraries of microcontrollers often go a byte at a time. */
KERNEL void move_blocks(void* to, const void* from, index_t count) {
  const index_t step = (char*)to < (const char*)from ? 16 : -16;
  for (index_t at = step > 0 ? 0 : count - 16; count > 0; count -= 16, at += step) {
    const char* source = (const char*)from + at;
    char* target = (char*)to + at;
    const int32_t a = load_word(source), b = load_word(source + 4);
    const int32_t c = load_word(source + 8), d = load_word(source + 12);
    memcpy(target, &a, 4);
    memcpy(target + 4, &b, 4);
    memcpy(target + 8, &c, 4);
    memcpy(target + 12, &d, 4);
  }
}

INLINE int32_t load_as(const void* from, index_t position, int format) {
  if (format == AS_I8) return ((const int8_t*)from)[position];
  if (format == AS_U8) return ((const uint8_t*)from)[position];
  if (format == AS_I16) return ((const int16_t*)from)[position];
  if (format == AS_U16) return ((const uint16_t*)from)[position];
  return load_word((const char*)from + 4 * position);
}

INLINE void store_as(void* to, index_t position, int32_t value, int format) {
  if (size_of(format) == 1) ((uint8_t*)to)[position] = (uint8_t)value;
  if (size_of(format) == 2) ((uint16_t*)to)[position] = (uint16_t)value;
  if (size_of(format) == 4) memcpy((char*)to + 4 * position, &value, 4);
}

/* The address of an element that may lie outside its tensor, for a load that masks it off. */
INLINE const void* masked_address(const void* from, index_t position, int format) {
  return (const void*)((uintptr_t)from + (uintptr_t)(position * size_of(format)));
}

/* Puts each four of `count` numbers in the order 0, 2, 1, 3. */
INLINE void interleave_by_fours(int16_t* numbers, index_t count) {
  for (index_t k = 0; k < count; k += 4) {
    const int16_t second = numbers[k + 1];
    numbers[k + 1] = numbers[k + 2];
    numbers[k + 2] = second;
  }
}

/* Elements narrower than a byte fill it from its low end. */
static inline int load_bits(const uint8_t* from, index_t position, int bits) {
  return from[position / (8 / bits)] >> (position % (8 / bits) * bits) & ((1 << bits) - 1);
}

/* On most chips, constants are read like any other memory. */
#define IN_FLASH

#define FROM_FLASH(type, element) (element)

INLINE void copy_from_flash(void* to, const void* from, index_t count) { copy_bytes(to, from, count); }

static inline int load_bits_from_flash(const uint8_t* from, index_t position, int bits) {
  const uint8_t byte = FROM_FLASH(uint8_t, from[position / (8 / bits)]);
  return load_bits(&byte, position % (8 / bits), bits);
}

static inline void store_bits(uint8_t* to, index_t position, int bits, int value) {
  const int shift = (int)(position % (8 / bits)) * bits, mask = ((1 << bits) - 1) << shift;
  uint8_t* byte = to + position / (8 / bits);
  *byte = (uint8_t)((*byte & ~mask) | ((int)((unsigned)value << shift) & mask));
}

/* Four elements of six bits fill three bytes, so the middle two each lie in two bytes. */
static inline int load_six_bits(const uint8_t* from, index_t position) {
  const int start = (int)(position % 4) * 6, shift = start % 8;
  const uint8_t* byte = from + position / 4 * 3 + start / 8;
  return (byte[0] >> shift | (shift > 2 ? byte[1] << (8 - shift) : 0)) & 63;
}

static inline void store_six_bits(uint8_t* to, index_t position, int value) {
  const int start = (int)(position % 4) * 6, shift = start % 8;
  const int mask = 63 << shift, bits = (value & 63) << shift;
  uint8_t* byte = to + position / 4 * 3 + start / 8;
  byte[0] = (uint8_t)((byte[0] & ~mask) | bits);
  if (shift > 2) byte[1] = (uint8_t)((byte[1] & ~(mask >> 8)) | bits >> 8);
}

static inline int sign_extend(int value, int bits) {
  return (int)((unsigned)value % (1u << bits) ^ 1u << (bits - 1)) - (1 << (bits - 1));
}

/* Sums and products that wrap instead of overflowing. */
INLINE int32_t i32_add(int32_t a, int32_t b) { return (int32_t)((uint32_t)a + (uint32_t)b); }

INLINE int32_t i32_sub(int32_t a, int32_t b) { return (int32_t)((uint32_t)a - (uint32_t)b); }

INLINE int32_t i32_mul(int32_t a, int32_t b) { return (int32_t)((uint32_t)a * (uint32_t)b); }

INLINE int64_t i64_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

INLINE int64_t i64_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }

INLINE int64_t i64_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

INLINE int32_t i32_mul_high(int32_t a, int32_t b) { return (int32_t)((int64_t)a * b >> 32); }

INLINE int32_t i32_mul_high_add(int32_t a, int32_t b, int32_t c) { return i32_add(i32_mul_high(a, b), c); }

/* Division by zero gives zero. */
static inline int32_t i32_div(int32_t a, int32_t b) { return b == 0 ? 0 : b == -1 ? i32_sub(0, a) : a / b; }

static inline int32_t i32_mod(int32_t a, int32_t b) { return b == 0 || b == -1 ? 0 : a % b; }

static inline int64_t i64_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? i64_sub(0, a) : a / b; }

static inline int64_t i64_mod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

static inline uint64_t u64_div(uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; }

static inline uint64_t u64_mod(uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; }

/* These round down. */
static inline index_t index_div(index_t a, index_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline index_t index_mod(index_t a, index_t b) { return b == 0 ? 0 : a - index_div(a, b) * b; }

static inline int64_t wide_index_div(int64_t a, int64_t b) {
  return i64_div(a, b) - (i64_mod(a, b) != 0 && (a < 0) != (b < 0));
}

static inline int64_t wide_index_mod(int64_t a, int64_t b) {
  return b == 0 ? 0 : i64_sub(a, i64_mul(wide_index_div(a, b), b));
}

static inline uint64_t u64_shift_left(uint64_t a, uint64_t count) { return count < 64 ? a << count : 0; }

static inline uint64_t u64_shift_right(uint64_t a, uint64_t count) { return count < 64 ? a >> count : 0; }

static inline int64_t i64_shift_right(int64_t a, int64_t count) {
  return a >> (count >= 0 && count < 64 ? count : 63);
}

static inline int32_t i32_shift_right(int32_t a, int32_t count) {
  return a >> (count >= 0 && count < 32 ? count : 31);
}

static inline int32_t i32_abs(int32_t a) { return a < 0 ? i32_sub(0, a) : a; }

static inline int64_t i64_abs(int64_t a) { return a < 0 ? i64_sub(0, a) : a; }

INLINE int32_t i32_min(int32_t a, int32_t b) { return a < b ? a : b; }

INLINE int32_t i32_max(int32_t a, int32_t b) { return a > b ? a : b; }

INLINE int64_t i64_min(int64_t a, int64_t b) { return a < b ? a : b; }

INLINE int64_t i64_max(int64_t a, int64_t b) { return a > b ? a : b; }

INLINE uint64_t u64_min(uint64_t a, uint64_t b) { return a < b ? a : b; }

INLINE uint64_t u64_max(uint64_t a, uint64_t b) { return a > b ? a : b; }

INLINE index_t index_min(index_t a, index_t b) { return a < b ? a : b; }

INLINE index_t index_max(index_t a, index_t b) { return a > b ? a : b; }

/* The position of a node's second child if the key is at most the word, and else that of its first. */
INLINE index_t child_of(index_t node, uint32_t key, uint32_t word) { return 2 * node + 1 - (word < key); }

/* An integer that sorts as the number does. Both zeros give 0. */
INLINE int32_t f32_order(float x) {
  const int32_t bits = (int32_t)f32_to_bits(x);
  return bits < 0 ? INT32_MIN - bits : bits;
}

INLINE int f32_are_numbers(float a, float b) { return !f32_is_nan(a) && !f32_is_nan(b); }

INLINE int f32_lt(float a, float b) {
  return FINITE_MATH ? f32_are_numbers(a, b) && f32_order(a) < f32_order(b) : a < b;
}

INLINE int f32_le(float a, float b) {
  return FINITE_MATH ? f32_are_numbers(a, b) && f32_order(a) <= f32_order(b) : a <= b;
}

INLINE int f32_eq(float a, float b) {
  return FINITE_MATH ? f32_are_numbers(a, b) && f32_order(a) == f32_order(b) : a == b;
}

INLINE float f32_min(float a, float b) { return f32_lt(a, b) ? a : b; }

INLINE float f32_max(float a, float b) { return f32_lt(b, a) ? a : b; }

/* The same value, of which the compiler knows nothing each time. That keeps -ffast-math from putting a
   reciprocal or an estimate in the place of the operation that takes or gives it. */
INLINE float f32_opaque(float x) {
#if FINITE_MATH
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  __asm__ volatile("" : "+r"(bits));
  memcpy(&x, &bits, sizeof x);
#endif
  return x;
}

INLINE float f32_div(float a, float b) { return f32_opaque(a / f32_opaque(b)); }

INLINE float f32_pow(float a, float b) { return powf(f32_opaque(a), f32_opaque(b)); }

/* An integer that sorts as the number does. Both zeros give 0. */
INLINE int64_t f64_order(double x) {
  const int64_t bits = (int64_t)f64_to_bits(x);
  return bits < 0 ? INT64_MIN - bits : bits;
}

INLINE int f64_are_numbers(double a, double b) { return !f64_is_nan(a) && !f64_is_nan(b); }

INLINE int f64_lt(double a, double b) {
  return FINITE_MATH ? f64_are_numbers(a, b) && f64_order(a) < f64_order(b) : a < b;
}

INLINE int f64_le(double a, double b) {
  return FINITE_MATH ? f64_are_numbers(a, b) && f64_order(a) <= f64_order(b) : a <= b;
}

INLINE int f64_eq(double a, double b) {
  return FINITE_MATH ? f64_are_numbers(a, b) && f64_order(a) == f64_order(b) : a == b;
}

INLINE double f64_min(double a, double b) { return f64_lt(a, b) ? a : b; }

INLINE double f64_max(double a, double b) { return f64_lt(b, a) ? a : b; }

/* The same value, of which the compiler knows nothing each time. That keeps -ffast-math from putting a
   reciprocal or an estimate in the place of the operation that takes or gives it. */
INLINE double f64_opaque(double x) {
#if FINITE_MATH
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  __asm__ volatile("" : "+r"(bits));
  memcpy(&x, &bits, sizeof x);
#endif
  return x;
}

INLINE double f64_div(double a, double b) { return f64_opaque(a / f64_opaque(b)); }

INLINE double f64_pow(double a, double b) { return pow(f64_opaque(a), f64_opaque(b)); }

/* Except on Arm, -ffast-math has clang multiply by an estimate if it sees what is called. */
INLINE float f32_sqrt(float a) {
#if FINITE_MATH && !defined(__ARM_ARCH)
  float (*volatile const root)(float) = sqrtf;
  return root(a);
#else
  return sqrtf(a);
#endif
}

INLINE int32_t saturate_i8(int32_t a) { return i32_min(127, i32_max(-128, a)); }

INLINE int32_t saturate_u8(int32_t a) { return i32_min(255, i32_max(0, a)); }

INLINE int32_t shift_and_saturate_i8(int32_t a, int count) { return saturate_i8(a >> count); }

INLINE int32_t shift_and_saturate_u8(int32_t a, int count) { return saturate_u8(a >> count); }

INLINE int32_t i32_by_comparisons(float x, int32_t low, int32_t high) {
  return f32_is_nan(x) ? 0 : x <= (float)low ? low : x >= (float)high ? high : (int32_t)x;
}

/* Floats to integers: truncated and saturated, with zero for NaN. */
INLINE int32_t i32_from_f32(float x, int32_t low, int32_t high) { return i32_by_comparisons(x, low, high); }

static inline int64_t i64_from_f64(double x, int64_t low, int64_t high) {
  return f64_is_nan(x) ? 0 : x <= (double)low ? low : x >= (double)high ? high : (int64_t)x;
}

static inline uint64_t u64_from_f64(double x) {
  return !f64_lt(0, x) ? 0 : x >= 18446744073709551616.0 ? UINT64_MAX : (uint64_t)x;
}

/* Ties to even. From 2^23 on, a float has no fraction. */
INLINE float f32_round(float x) {
  const uint32_t sign = f32_to_bits(x) & 0x80000000u;
  const float size = f32_from_bits(f32_to_bits(x) ^ sign);
  const volatile float shifted = size + 8388608.0f;
  return f32_lt(size, 8388608.0f) ? f32_from_bits(f32_to_bits(shifted - 8388608.0f) | sign) : x;
}

/* The same up to 2^22. Beyond that it may be a little off, and a zero may lose its sign. */
INLINE float f32_round_small(float x) { return f32_round(x); }

static inline float f32_exp(float x) { return f32x1_exp(f32x1_splat(x)).lane[0]; }

static inline float f32_tanh(float x) { return f32x1_tanh(f32x1_splat(x)).lane[0]; }

static inline float f32_erf(float x) { return f32x1_erf(f32x1_splat(x)).lane[0]; }

/* These round to nearest even like minifloat_encode, without its 64-bit arithmetic. */
static inline uint32_t f16_in_software(float x) {
  const uint32_t bits = f32_to_bits(x), size = bits & 0x7FFFFFFFu, sign = (bits ^ size) >> 16;
  const uint32_t dropped = size < UINT32_C(113) << 23 ? 126 - (size >> 23) : 13;
  const uint32_t kept =
      size < UINT32_C(113) << 23 ? (size & 0x7FFFFFu) | 0x800000u : size - (UINT32_C(112) << 23);
  if (size >= UINT32_C(143) << 23) return sign | (size > 0x7F800000u ? 0x7E00u : 0x7C00u);
  if (dropped > 24) return sign;
  return sign | (kept + ((uint32_t)1 << (dropped - 1)) - 1 + (kept >> dropped & 1)) >> dropped;
}

static inline uint32_t f16_from_f32(float x) { return f16_in_software(x); }

static inline uint32_t bf16_from_f32(float x) {
  const uint32_t bits = f32_to_bits(x);
  return f32_is_nan(x) ? bits >> 16 | 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16;
}
