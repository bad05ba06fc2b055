/* Reads the log-mel spectrogram of 30 seconds of English, as 80 by 3000 floats, and prints Whisper's tokens.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "decoder.h"
#include "encoder.h"

/* This token ends the text. Those above it are timestamps and commands, which this program never picks. */
enum { kEnd = 50257 };

/* The two models take turns, so they share their working memory. */
static union {
  encoder_arena_t encoder;
  decoder_arena_t decoder;
} arena;
static decoder_state_t state;
static float spectrogram[ENCODER_INPUT0_COUNT];
static float heard[ENCODER_OUTPUT0_COUNT];
static float logits[DECODER_OUTPUT0_COUNT];

static const void* map(const char* path, size_t* bytes) {
  const int file = open(path, O_RDONLY);
  struct stat facts;
  const void* contents = MAP_FAILED;
  if (file >= 0 && fstat(file, &facts) == 0) {
    *bytes = (size_t)facts.st_size;
    contents = mmap(NULL, *bytes, PROT_READ, MAP_SHARED, file, 0);
  }
  if (contents == MAP_FAILED) {
    perror(path);
    exit(1);
  }
  return contents;
}

int main(void) {
  size_t encoder_bytes = 0;
  size_t decoder_bytes = 0;
  const void* encoder_weights = map(ENCODER_WEIGHTS, &encoder_bytes);
  const void* decoder_weights = map(DECODER_WEIGHTS, &decoder_bytes);
  if (fread(spectrogram, sizeof spectrogram, 1, stdin) != 1) {
    fputs("The input is too short for a spectrogram.\n", stderr);
    return 1;
  }
  if (encoder_run(&arena, encoder_weights, encoder_bytes, spectrogram, heard) != 0) return 1;

  /* The prompt's tokens mean: start, English, transcribe, no timestamps. The first call has `cached` false,
   * and fills the caches of the cross attention from the encoder's output. */
  int64_t tokens[] = {50258, 50259, 50359, 50363};
  int32_t count = 4;
  decoder_reset(&state);
  for (uint8_t cached = 0; tokens[0] != kEnd; cached = 1, count = 1) {
    const int status =
        decoder_run(&arena, decoder_weights, decoder_bytes, &state, count, tokens, heard, &cached, logits);
    if (status != 0) return status != DECODER_ERR_SIZE; /* A full cache only ends the text. */
    tokens[0] = 0;
    for (int64_t token = 1; token <= kEnd; ++token) {
      if (logits[token] > logits[tokens[0]]) tokens[0] = token;
    }
    printf("%d\n", (int)tokens[0]);
  }
  return 0;
}
