/* One model in 32 bits and in 16. Both take and give floats, so only the cost and the last digits differ. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "full.h"
#include "half.h"

/* A drawing that could be a 3 or a 9, so that no probability is near 1. It has a bit for each pixel. */
static const uint64_t kDrawing = 0x3C24041C04043C18;

int main(void) {
  static full_arena_t full_arena;
  static half_arena_t half_arena;
  float image[64];
  float exact[10];
  float rounded[10];
  for (int pixel = 0; pixel < 64; ++pixel) image[pixel] = (float)(kDrawing >> (63 - pixel) & 1);
  if (full_run(&full_arena, image, exact) != 0 || half_run(&half_arena, image, rounded) != 0) return 1;

  float error = 0;
  for (int digit = 0; digit < 10; ++digit) error = fmaxf(error, fabsf(rounded[digit] - exact[digit]));
  printf("The arena shrinks from %d to %d bytes.\n", FULL_ARENA_BYTES, HALF_ARENA_BYTES);
  printf("The probabilities differ by at most %g\n", error);
  return 0;
}
