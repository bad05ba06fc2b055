/* A chat with SmolLM2: answers each line of the input, always picking the likeliest next token. With
 * --tokens, it also lists the number of every token on standard error, for check.py. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "smollm.h"
#include "tokenizer.h"

/* These tokens stand around each message: <|im_start|> and <|im_end|>. */
enum { kStart = 1, kEnd = 2 };
enum { kLongestLine = 4096, kLongestAnswer = 256 };

static smollm_arena_t arena;
static smollm_state_t state;
static const void* weights;
static size_t weight_bytes;
static int lists_tokens;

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

/* Feeds tokens to the model, which adds them to its caches. One call takes only as many as the bound on
 * sequence_length, so a long prompt takes several. Returns the likeliest next token, or -1 if the caches are
 * full. */
static int64_t append(const int64_t* tokens, int count) {
  static int64_t mask[SMOLLM_INPUT1_COUNT];
  static int64_t positions[SMOLLM_INPUT2_COUNT];
  static float logits[SMOLLM_OUTPUT0_COUNT];
  for (int k = 0; k < SMOLLM_INPUT1_COUNT; ++k) mask[k] = 1;
  for (int step = 0; count > 0; tokens += step, count -= step) {
    const int32_t past = state.past_sequence_length;
    step = count < SMOLLM_INPUT0_COUNT ? count : SMOLLM_INPUT0_COUNT;
    for (int k = 0; k < step; ++k) positions[k] = past + k;
    if (smollm_run(&arena, weights, weight_bytes, &state, step, past + step, tokens, mask, positions,
                   logits) != 0)
      return -1;
    for (int k = 0; k < step && lists_tokens; ++k) fprintf(stderr, "%d ", (int)tokens[k]);
  }
  int64_t best = 0;
  for (int64_t token = 1; token < SMOLLM_OUTPUT0_COUNT; ++token) {
    if (logits[token] > logits[best]) best = token;
  }
  return best;
}

/* Prints the model's answer to one line. Returns 0 if the caches ran full. */
static int answer(const char* line) {
  static char text[kLongestLine + 8];
  static int64_t tokens[kLongestLine + 32];
  int count = 0;
  snprintf(text, sizeof text, "user\n%s", line);
  tokens[count++] = kStart;
  count += tokenize(text, tokens + count);
  tokens[count++] = kEnd;
  count += tokenize("\n", tokens + count);
  tokens[count++] = kStart;
  count += tokenize("assistant\n", tokens + count);

  int64_t token = append(tokens, count);
  for (int k = 0; k < kLongestAnswer && token >= 0 && token != kEnd; ++k) {
    print_token(token);
    fflush(stdout);
    token = append(&token, 1);
  }
  putchar('\n');
  tokens[0] = kEnd;
  return token >= 0 && append(tokens, 1 + tokenize("\n", tokens + 1)) >= 0;
}

int main(int argc, char** argv) {
  lists_tokens = argc > 1 && strcmp(argv[1], "--tokens") == 0;
  size_t vocabulary_bytes = 0;
  const void* vocabulary = map(VOCABULARY, &vocabulary_bytes);
  weights = map(WEIGHTS, &weight_bytes);
  if (smollm_check_weights(weights, weight_bytes) != 0 ||
      read_vocabulary(vocabulary, vocabulary_bytes, SMOLLM_OUTPUT0_COUNT) != 0) {
    fputs("The weights or the vocabulary belong to another model.\n", stderr);
    return 1;
  }
  smollm_reset(&state);
  static char line[kLongestLine];
  while (fputs("> ", stdout), fflush(stdout), fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\r\n")] = 0;
    if (answer(line)) continue;
    puts("The context is full, so a new chat begins.");
    smollm_reset(&state);
  }
  return 0;
}
