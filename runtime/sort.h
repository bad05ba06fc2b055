/* The least keys of a row, in order, as pairs of a key and its position. The pairs first form a heap with the
   greatest on top, which each smaller key replaces. A heap sort then orders them in place. `wide` says
   whether the keys and the pairs have 64 bits or 32. N is the number of lanes. */

INLINE int64_t sort_word(const void* words, index_t at, int wide) {
  return wide ? ((const int64_t*)words)[at] : ((const int32_t*)words)[at];
}

INLINE void sort_put(void* pairs, index_t at, int64_t key, int64_t position, int wide) {
  if (wide) {
    ((int64_t*)pairs)[2 * at] = key;
    ((int64_t*)pairs)[2 * at + 1] = position;
  } else {
    ((int32_t*)pairs)[2 * at] = (int32_t)key;
    ((int32_t*)pairs)[2 * at + 1] = (int32_t)position;
  }
}

/* Whether a key and its position come before the pair `at`. It has no branch, since no processor could
   predict one. */
INLINE int sort_precedes(int64_t key, int64_t position, const void* pairs, index_t at, int wide) {
  const int64_t other = sort_word(pairs, 2 * at, wide);
  const int earlier = position < sort_word(pairs, 2 * at + 1, wide);
  return wide ? (key < other) | ((key == other) & earlier) : key - earlier < other;
}

/* Whichever of two pairs comes later. */
INLINE index_t sort_later(const void* pairs, index_t a, index_t b, int wide) {
  return a + (b - a) * sort_precedes(sort_word(pairs, 2 * a, wide), sort_word(pairs, 2 * a + 1, wide), pairs,
                                     b, wide);
}

/* Puts a pair into the gap at `at`, or as far below it as its place in the heap is. With four children to a
   node, a large heap misses the cache half as often. */
INLINE void sort_sift(void* heap, index_t count, index_t at, int64_t key, int64_t position, int wide) {
  while (at < (count + 2) / 4) {
    const index_t first = 4 * at + 1;
    index_t child = first;
    if (first + 3 < count) {
      child = sort_later(heap, sort_later(heap, first, first + 1, wide),
                         sort_later(heap, first + 2, first + 3, wide), wide);
    } else {
      for (index_t other = first + 1; other < count; ++other) child = sort_later(heap, child, other, wide);
    }
    if (!sort_precedes(key, position, heap, child, wide)) break;
    sort_put(heap, at, sort_word(heap, 2 * child, wide), sort_word(heap, 2 * child + 1, wide), wide);
    at = child;
  }
  sort_put(heap, at, key, position, wide);
}

INLINE void sort_make_heap(void* heap, index_t count, const void* keys, int wide) {
  for (index_t k = count; k-- > 0;) sort_sift(heap, count, k, sort_word(keys, k, wide), k, wide);
}

/* Lets the keys [begin, end) into the heap. */
INLINE void sort_offer(void* heap, index_t count, const void* keys, index_t begin, index_t end, int wide) {
  int64_t top = sort_word(heap, 0, wide);
  for (index_t k = begin; k < end; ++k) {
    if (sort_word(keys, k, wide) >= top) continue;
    sort_sift(heap, count, 0, sort_word(keys, k, wide), k, wide);
    top = sort_word(heap, 0, wide);
  }
}

INLINE void sort_heap(void* heap, index_t count, int wide) {
  while (--count > 0) {
    const int64_t key = sort_word(heap, 2 * count, wide), position = sort_word(heap, 2 * count + 1, wide);
    sort_put(heap, count, sort_word(heap, 0, wide), sort_word(heap, 1, wide), wide);
    sort_sift(heap, count, 0, key, position, wide);
  }
}

INLINE void sort_least(void* pairs, index_t count, const void* keys, index_t length, int wide) {
  if (count == 0) return;
  sort_make_heap(pairs, count, keys, wide);
  sort_offer(pairs, count, keys, count, length, wide);
  sort_heap(pairs, count, wide);
}

KERNEL void i32_sort_least(int32_t* pairs, index_t count, const int32_t* keys, index_t length) {
  sort_least(pairs, count, keys, length, 0);
}

KERNEL void i64_sort_least(int64_t* pairs, index_t count, const int64_t* keys, index_t length) {
  sort_least(pairs, count, keys, length, 1);
}

/* In a short row it is quicker to count, for a vector of keys at a time, how many come before each. */
INLINE void i32xN_sort_by_rank(int32_t* pairs, index_t count, const int32_t* keys, index_t length) {
  for (index_t first = 0; first < length; first += N) {
    const index_t lanes = index_min(length - first, N);
    const i32xN own = i32xN_load_part(keys, first, 0, lanes, AS_32);
    i32xN ranks = i32xN_splat((int32_t)first);
    int32_t rank[N];
    index_t k = 0;
    /* A mask that holds is -1. An earlier key comes before unless it is greater, and a later one if it is
     * less. */
    for (; k < first; ++k) ranks = i32xN_add(ranks, i32xN_lt(own, i32xN_splat(keys[k])));
    for (; k < first + lanes; ++k) {
      const i32xN other = i32xN_splat(keys[k]),
                  earlier = i32xN_lt(i32xN_splat((int32_t)(k - first)), i32xN_ramp());
      ranks = i32xN_sub(ranks, i32xN_or(i32xN_lt(other, own), i32xN_and(i32xN_eq(other, own), earlier)));
    }
    for (; k < length; ++k) ranks = i32xN_sub(ranks, i32xN_lt(i32xN_splat(keys[k]), own));
    i32xN_store(rank, ranks, AS_32);
    for (k = 0; k < lanes; ++k) {
      if (rank[k] < count) sort_put(pairs, rank[k], keys[first + k], first + k, 0);
    }
  }
}

/* Most keys of a long row are too great for the heap, so whole vectors of them are passed over. */
KERNEL void i32xN_sort_least(int32_t* pairs, index_t count, const int32_t* keys, index_t length) {
  const index_t lanes = N;
  if (count == 0) return;
  /* A key that enters the heap costs about as much as 200 comparisons of vectors. */
  if (length < 4096 && length * length / lanes < 200 * count) {
    i32xN_sort_by_rank(pairs, count, keys, length);
    return;
  }
  sort_make_heap(pairs, count, keys, 0);
  for (index_t k = count; k < length; k += lanes) {
    if (k + lanes > length || i32xN_any(i32xN_lt(i32xN_load(keys + k, AS_32), i32xN_splat(pairs[0]))))
      sort_offer(pairs, count, keys, k, index_min(k + lanes, length), 0);
  }
  sort_heap(pairs, count, 0);
}
