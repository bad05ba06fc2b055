/* Classifies a drawing of a digit. It is built with the digits.c and digits.h that this command writes:
 *
 *   onnxcc compile models/digits_f32/model.onnx -o out/digits
 */
#include <stdio.h>
#include <string.h>

#include "digits.h"

enum { kSide = 8, kClasses = 10 };

/* The characters of the drawing, for the pixel values 0, 1/3, 2/3 and 1. */
static const char kShades[] = " .+#";

/* clang-format off */
static const char kDrawing[kSide][kSide + 1] = {
    "  +###+ ",
    "  +..#+ ",
    "    .#. ",
    "  ++##+ ",
    "  +##+. ",
    "   +#   ",
    "   #+   ",
    "  .#    ",
};
/* clang-format on */

int main(void) {
  static digits_arena_t arena;
  float image[kSide * kSide];
  float probabilities[kClasses];

  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      const char pixel = kDrawing[row][column];
      image[row * kSide + column] = (float)(strchr(kShades, pixel) - kShades) / 3;
      printf("%c%c", pixel, pixel);
    }
    putchar('\n');
  }

  if (digits_run(&arena, image, probabilities) != 0) return 1;

  int best = 0;
  for (int digit = 1; digit < kClasses; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("This is a %d (probability %.3f).\n", best, probabilities[best]);
  return 0;
}
