/* The functions that the page calls. JavaScript reads and writes the buffers in the module's memory, by their
 * addresses. */
#include "digits.h"

static digits_arena_t arena;
static float pixels[DIGITS_INPUT0_COUNT];
static float scores[DIGITS_OUTPUT0_COUNT];

__attribute__((export_name("image"))) float* image(void) { return pixels; }

__attribute__((export_name("probabilities"))) float* probabilities(void) { return scores; }

__attribute__((export_name("run"))) int run(void) { return digits_run(&arena, pixels, scores); }
