/* Gives the classifier another last layer while it runs, as an update from the network would. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "digits.h"

enum { kClasses = 10, kFeatures = DIGITS_REPLACEABLE0_COUNT / kClasses };

/* A zero, with a bit for each pixel. */
static const uint64_t kDrawing = 0x183C242424243C18;

static digits_arena_t arena;
static digits_prepared_t prepared;

/* Returns the class of the drawing, or -1 after an error. */
static int classify(void) {
  float image[64];
  float probabilities[kClasses];
  for (int pixel = 0; pixel < 64; ++pixel) image[pixel] = (float)(kDrawing >> (63 - pixel) & 1);
  if (digits_run(&arena, &prepared, image, probabilities) != 0) return -1;
  int best = 0;
  for (int k = 1; k < kClasses; ++k) {
    if (probabilities[k] > probabilities[best]) best = k;
  }
  return best;
}

int main(void) {
  const float* first_weight = digits_initial_dense_weight();
  const float* first_bias = digits_initial_dense_bias();
  if (digits_prepare(&arena, &prepared, first_weight, first_bias) != 0) return 1;
  printf("With the model's own layer, this is class %d.\n", classify());

  /* The new layer has the classes in reverse order, so a zero becomes class 9. Its weights are laid out as in
   * the ONNX file. */
  static float weight[kClasses * kFeatures];
  float bias[kClasses];
  for (int k = 0; k < kClasses; ++k) {
    memcpy(&weight[k * kFeatures], &first_weight[(9 - k) * kFeatures], kFeatures * sizeof(float));
    bias[k] = first_bias[9 - k];
  }
  if (digits_prepare(&arena, &prepared, weight, bias) != 0) return 1;
  printf("With the new layer, this is class %d.\n", classify());
  return 0;
}
