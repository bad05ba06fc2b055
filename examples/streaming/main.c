/* Listens to a stream, 16 samples at a time, and says when a 1 kHz tone starts and stops. */
#include <math.h>
#include <stdio.h>

#include "hooks.h"
#include "tone.h"

enum { kFrame = TONE_INPUT0_COUNT, kFrames = 300, kRate = 8000 };

static long watchdog_feeds;

void feed_watchdog(void) { ++watchdog_feeds; }

/* A hum at 250 Hz, and the tone from frame 100 to frame 199. */
static float microphone(int sample) {
  const float turns = 6.2831853f * (float)sample / kRate;
  return 0.5f * sinf(250 * turns) + (sample / kFrame / 100 == 1 ? sinf(1000 * turns) : 0);
}

int main(void) {
  static tone_arena_t arena;
  tone_selftest_t room;
  if (tone_selftest(&arena, &room) != 0) return 1;
  puts("The self-test passed.");

  tone_state_t state;
  tone_reset(&state);
  int sounding = 0;
  for (int frame = 0; frame < kFrames; ++frame) {
    float samples[kFrame];
    float probability;
    for (int k = 0; k < kFrame; ++k) samples[k] = microphone(frame * kFrame + k);
    if (tone_run(&arena, &state, samples, &probability) != 0) return 1;
    if ((probability > 0.5f) == sounding) continue;
    sounding = !sounding;
    printf("The tone %s in frame %d.\n", sounding ? "starts" : "stops", frame);
  }
  printf("The watchdog was fed %ld times.\n", watchdog_feeds);
  return 0;
}
