/* The libFuzzer target for a weights file. The run must refuse what the check refuses, and neither may read
 * past the end. */
#include <stdlib.h>
#include <string.h>

#include "digits.h"

int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size) {
  static digits_arena_t arena;
  static float image[DIGITS_INPUT0_COUNT], scores[DIGITS_OUTPUT0_COUNT];
  void* file = NULL;
  if (posix_memalign(&file, DIGITS_WEIGHTS_ALIGN, size) != 0) abort();
  memcpy(file, data, size);
  if (digits_run(&arena, file, size, image, scores) != digits_check_weights(file, size)) abort();
  free(file);
  return 0;
}
