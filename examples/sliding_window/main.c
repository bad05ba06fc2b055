/* Listens for a whistle, 64 samples at a time. The model was made for a window of 2,048 samples, and the
 * stream that onnxcc derives from it gives the same answers from the new samples alone. */
#include <math.h>
#include <stdio.h>

#include "stream.h"
#include "window.h"

enum { kHop = STREAM_INPUT0_COUNT, kWindow = WINDOW_INPUT0_COUNT, kHops = 300, kRate = 8000 };

static float recording[kHops * kHop];

/* A hum at 250 Hz, and a whistle at 2 kHz from hop 100 to hop 199. */
static float microphone(int sample) {
  const float turns = 6.2831853f * (float)(sample % kRate) / kRate;
  return 0.5f * sinf(250 * turns) + (sample / kHop / 100 == 1 ? sinf(2000 * turns) : 0);
}

int main(void) {
  static stream_arena_t arena;
  static window_arena_t window_arena;
  static stream_state_t state;
  stream_reset(&state);
  int whistling = 0;
  float worst = 0;
  for (int hop = 0; hop < kHops; ++hop) {
    float* samples = recording + hop * kHop;
    float probability, of_window;
    for (int k = 0; k < kHop; ++k) samples[k] = microphone(hop * kHop + k);
    if (stream_run(&arena, &state, samples, &probability) != 0) return 1;
    if ((hop + 1) * kHop < kWindow) continue; /* No whole window has gone by yet. */

    if (window_run(&window_arena, samples + kHop - kWindow, &of_window) != 0) return 1;
    worst = fmaxf(worst, fabsf(probability - of_window));
    if ((probability > 0.5f) == whistling) continue;
    whistling = !whistling;
    printf("The whistle %s in hop %d.\n", whistling ? "starts" : "stops", hop);
  }
  printf("The stream is within %g of the window.\n", (double)worst);
  return 0;
}
