/* Runs one model compiled twice, as `one` and as `many`, and fails unless the outputs have the same bytes.
 * Both have their one input and one output in float. With -DMANY_PARALLEL_FOR it supplies the parallel-for.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "many.h"
#include "one.h"

#ifdef MANY_SIZE0_MAX
#define SIZE size,
#else
#define SIZE
#define MANY_SIZE0_MAX 1
#endif

struct part {
  void (*task)(void*, int);
  void* work;
  int number;
};

static void* run_part(void* argument) {
  const struct part* part = argument;
  part->task(part->work, part->number);
  return NULL;
}

void with_pthreads(int parts, void (*task)(void*, int), void* work) {
  pthread_t threads[MANY_THREADS];
  struct part all[MANY_THREADS];
  for (int k = 0; k < parts; ++k) {
    all[k] = (struct part){task, work, k};
    pthread_create(&threads[k], NULL, run_part, &all[k]);
  }
  for (int k = 0; k < parts; ++k) pthread_join(threads[k], NULL);
}

void backwards(int parts, void (*task)(void*, int), void* work) {
  while (parts-- > 0) task(work, parts);
}

int main(void) {
  static one_arena_t one;
  static many_arena_t many;
  static float x[ONE_INPUT0_COUNT], expected[ONE_OUTPUT0_COUNT], y[ONE_OUTPUT0_COUNT];
  for (long k = 0; k < ONE_INPUT0_COUNT; ++k) x[k] = (float)(k * 7919 % 1009) / 500 - 1;
  for (int size = MANY_SIZE0_MAX; size > 0; size = size * 2 / 3) {
    memset(&many, 0xFF, sizeof many);
    if (one_run(&one, SIZE x, expected) != 0 || many_run(&many, SIZE x, y) != 0) return 1;
    if (memcmp(y, expected, sizeof y) != 0) return puts("the outputs differ"), 1;
  }
  return 0;
}
