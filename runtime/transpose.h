/* Transposed copies: to[column * to_stride + row] = from[row * from_stride + column]. Lowering cuts a matrix
   into tiles that fit the cache, and calls one of these for each. N is the number of lanes. */

INLINE void transpose_elements(void* to, index_t to_stride, const void* from, index_t from_stride,
                               index_t rows, index_t columns, int size) {
  for (index_t column = 0; column < columns; ++column) {
    for (index_t row = 0; row < rows; ++row) {
      copy_bytes(bytes_at(to, (column * to_stride + row) * size),
                 (const char*)from + (row * from_stride + column) * size, size);
    }
  }
}

/* Each round of zips moves one bit of the number of the vector into that of the lane, and the other way. */
INLINE void i32xN_transpose_square(i32xN* v) {
  UNROLLED
  for (int round = 1; round <= 4; ++round) {
    const int distance = N >> round;
    UNROLLED
    for (int k = 0; k < N; ++k) {
      if (k & distance) {
        const i32xN a = v[k - distance];
        v[k - distance] = i32xN_zip_low(a, v[k]);
        v[k] = i32xN_zip_high(a, v[k]);
      }
    }
  }
}

/* The last square along either side overlaps the one before it. */
INLINE void i32xN_transpose_as(void* to, index_t to_stride, const void* from, index_t from_stride,
                               index_t rows, index_t columns, int format) {
  const int size = size_of(format), lanes = N;
  if (rows < lanes || columns < lanes) {
    transpose_elements(to, to_stride, from, from_stride, rows, columns, size);
    return;
  }
  for (index_t c = 0; c < columns; c += lanes) {
    for (index_t r = 0; r < rows; r += lanes) {
      const index_t row = index_min(r, rows - lanes), column = index_min(c, columns - lanes);
      i32xN v[N];
      UNROLLED
      for (int k = 0; k < lanes; ++k)
        v[k] = i32xN_load((const char*)from + ((row + k) * from_stride + column) * size, format);
      i32xN_transpose_square(v);
      UNROLLED
      for (int k = 0; k < lanes; ++k)
        i32xN_store(bytes_at(to, ((column + k) * to_stride + row) * size), v[k], format);
    }
  }
}

KERNEL void i32xN_transpose_8(void* to, index_t to_stride, const void* from, index_t from_stride,
                              index_t rows, index_t columns) {
  i32xN_transpose_as(to, to_stride, from, from_stride, rows, columns, AS_U8);
}

KERNEL void i32xN_transpose_16(void* to, index_t to_stride, const void* from, index_t from_stride,
                               index_t rows, index_t columns) {
  i32xN_transpose_as(to, to_stride, from, from_stride, rows, columns, AS_U16);
}

KERNEL void i32xN_transpose_32(void* to, index_t to_stride, const void* from, index_t from_stride,
                               index_t rows, index_t columns) {
  i32xN_transpose_as(to, to_stride, from, from_stride, rows, columns, AS_32);
}
