/* Finds a red ball in the pictures of a camera, on a bare Cortex-M4. A picture has 57,600 bytes, and is never
 * in memory: the model asks for two rows at a time, as a camera's interface delivers them. */
#include <stdint.h>

#include "finder.h"
#include "startup.h"

enum { kWidth = FINDER_INPUT0_DIM2, kRadius = 12 };

_Static_assert(FINDER_ARENA_BYTES < FINDER_INPUT0_BYTES / 8, "The arena is a fraction of a picture.");

static finder_arena_t arena;

struct scene {
  int ball_x;
  int ball_y;
};

/* Draws rows of RGB pixels: a red ball on grass. A real driver would point the DMA at `rows`, and wait for
 * its interrupt. */
static int read_camera(void* context, int32_t first_row, int32_t row_count, uint8_t* rows) {
  const struct scene* scene = context;
  for (int y = first_row; y < first_row + row_count; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      const int across = x - scene->ball_x, down = y - scene->ball_y;
      const int on_ball = across * across + down * down < kRadius * kRadius;
      *rows++ = on_ball ? 220 : 90;
      *rows++ = on_ball ? 40 : 140;
      *rows++ = on_ball ? 30 : 80;
    }
  }
  return 0;
}

int main(void) {
  static const char* const kPlaces[] = {"left\n", "middle\n", "right\n"};
  struct scene scenes[] = {{140, 30}, {20, 100}, {80, 60}};
  for (int k = 0; k < 3; ++k) {
    float probabilities[FINDER_OUTPUT0_COUNT];
    if (finder_run(&arena, read_camera, &scenes[k], probabilities) != 0) return 1;
    for (int place = 0; place < FINDER_OUTPUT0_COUNT; ++place) {
      if (probabilities[place] < 0.5f) continue;
      debug_print("The ball is: ");
      debug_print(kPlaces[place]);
    }
  }
  return 0;
}
