/* Teaches the digit classifier four new symbols on a bare Cortex-M4. Its convolutions stay in flash, and two
 * new layers in RAM learn by gradient descent. */
#include <stdint.h>

#include "startup.h"
#include "symbols.h"

enum { kSymbols = 4, kEpochs = 8, kDrawings = 32 };

/* The numbers of weights in the two new layers, which are inputs of the model. */
enum { kHidden = SYMBOLS_INPUT2_COUNT, kLast = SYMBOLS_INPUT3_COUNT };

/* A plus, a cross, a box and an arrow, with a bit for each pixel. */
static const uint8_t kRows[kSymbols][8] = {
    {0x00, 0x18, 0x18, 0x7E, 0x7E, 0x18, 0x18, 0x00},
    {0x00, 0x42, 0x24, 0x18, 0x18, 0x24, 0x42, 0x00},
    {0x00, 0x7E, 0x42, 0x42, 0x42, 0x42, 0x7E, 0x00},
    {0x00, 0x18, 0x3C, 0x7E, 0x18, 0x18, 0x18, 0x00},
};

static symbols_arena_t arena;
static float hidden[kHidden], hidden_gradient[kHidden];
static float last[kLast], last_gradient[kLast];

/* Returns a pseudo-random number between -0.5 and 0.5. */
static float noise(void) {
  static uint32_t state = 1;
  state = state * 1664525u + 1013904223u;
  return (float)(state >> 8) / (1 << 24) - 0.5f;
}

static void descend(float* weights, const float* gradient, int count) {
  for (int k = 0; k < count; ++k) weights[k] -= 0.01f * gradient[k];
}

/* Prints a loss below 10 with three decimals, since this firmware has no printf. */
static void print_loss(float loss) {
  char text[] = "loss 0.000\n";
  int thousandths = (int)(loss * 1000);
  for (int place = 9; place >= 5; --place) {
    if (text[place] == '.') continue;
    text[place] = (char)('0' + thousandths % 10);
    thousandths /= 10;
  }
  debug_print(text);
}

int main(void) {
  for (int k = 0; k < kHidden; ++k) hidden[k] = 0.05f * noise();
  for (int k = 0; k < kLast; ++k) last[k] = 0.5f * noise();

  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    float total = 0;
    for (int drawing = 0; drawing < kDrawings; ++drawing) {
      const int64_t label = drawing % kSymbols;
      float image[64];
      for (int pixel = 0; pixel < 64; ++pixel) {
        image[pixel] = (float)(kRows[label][pixel / 8] >> (7 - pixel % 8) & 1) + 0.5f * noise();
      }
      float loss;
      if (symbols_run(&arena, image, &label, hidden, last, &loss, hidden_gradient, last_gradient) != 0)
        return 1;
      descend(hidden, hidden_gradient, kHidden);
      descend(last, last_gradient, kLast);
      total += loss;
    }
    print_loss(total / kDrawings);
  }
  return 0;
}
