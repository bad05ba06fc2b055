/* Maps digits.weights into memory, and classifies a drawing with the weights where they lie. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "digits.h"

/* A zero, with a bit for each pixel. */
static const uint64_t kDrawing = 0x183C242424243C18;

int main(int argc, char** argv) {
  const char* path = argc > 1 ? argv[1] : "digits.weights";
  const int file = open(path, O_RDONLY);
  struct stat facts;
  if (file < 0 || fstat(file, &facts) != 0) {
    perror(path);
    return 1;
  }
  const size_t bytes = (size_t)facts.st_size;
  const void* weights = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (weights == MAP_FAILED || digits_check_weights(weights, bytes) != 0) {
    fprintf(stderr, "%s is truncated, or belongs to another model.\n", path);
    return 1;
  }

  static digits_arena_t arena;
  float image[64];
  float probabilities[10];
  for (int pixel = 0; pixel < 64; ++pixel) image[pixel] = (float)(kDrawing >> (63 - pixel) & 1);
  if (digits_run(&arena, weights, bytes, image, probabilities) != 0) return 1;

  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("This is a %d.\n", best);
  return 0;
}
