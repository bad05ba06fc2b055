/* Runs a classifier that was trained in floats on a bare Cortex-M4, in integers. The build quantises it, and
 * the input is the sensor's own levels, from 0 to 16. */
#include <stdint.h>

#include "digits.h"
#include "startup.h"

static digits_arena_t arena;

/* A zero, with a bit for each pixel. */
static const uint8_t kRows[8] = {0x18, 0x3C, 0x24, 0x24, 0x24, 0x24, 0x3C, 0x18};

int main(void) {
  uint8_t* image = digits_input_image(&arena);
  for (int pixel = 0; pixel < 64; ++pixel) image[pixel] = kRows[pixel / 8] >> (7 - pixel % 8) & 1 ? 16 : 0;

  if (digits_run(&arena) != 0) return 1;

  const float* probabilities = digits_output_probabilities(&arena);
  for (int digit = 0; digit < 10; ++digit) {
    if (probabilities[digit] < 0.5f) continue;
    debug_print("This is a ");
    debug_print((const char[]){(char)('0' + digit), '\n', '\0'});
  }
  return 0;
}
