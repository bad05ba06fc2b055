/* Classifies a drawing on a bare Cortex-M4. The input and the output lie in the arena, which is all the RAM
 * that the model needs beside the stack. */
#include <stdint.h>

#include "digits.h"
#include "startup.h"

static digits_arena_t arena;

/* A zero, with a bit for each pixel. */
static const uint8_t kRows[8] = {0x18, 0x3C, 0x24, 0x24, 0x24, 0x24, 0x3C, 0x18};

int main(void) {
  float* image = digits_input_image(&arena);
  for (int pixel = 0; pixel < 64; ++pixel) image[pixel] = (float)(kRows[pixel / 8] >> (7 - pixel % 8) & 1);

  if (digits_run(&arena) != 0) return 1;

  const float* probabilities = digits_output_probabilities(&arena);
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  debug_print("This is a ");
  debug_print((const char[]){(char)('0' + best), '\n', '\0'});
  return 0;
}
