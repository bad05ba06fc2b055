/* The board functions of any machine with a C library. The arguments name the request and the reply. */
#define _POSIX_C_SOURCE 199309L

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "board.h"

static FILE *request, *reply;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "the test program cannot %s\n", what);
  exit(EXIT_FAILURE);
}

void board_read(void* to, size_t bytes) { require(fread(to, 1, bytes, request) == bytes, "read"); }

void board_write(const void* from, size_t bytes) { require(fwrite(from, 1, bytes, reply) == bytes, "write"); }

void* board_allocate(size_t bytes) {
  void* memory = malloc(bytes);
  require(memory != NULL, "allocate its buffers");
  return memory;
}

uint64_t board_clock(void) {
#ifdef CLOCK_MONOTONIC
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
#else
  return (uint64_t)((double)clock() * 1e9 / CLOCKS_PER_SEC);
#endif
}

uint64_t board_calibrate(uint32_t instructions) {
  (void)instructions;
  return 0;
}

void board_stack_mark(void) {}

uint32_t board_stack_depth(void) { return 0; }

int main(int argc, char** argv) {
  require(argc == 3, "run without its two files");
  request = fopen(argv[1], "rb");
  reply = fopen(argv[2], "wb");
  require(request != NULL && reply != NULL, "open its files");
  harness();
  fclose(request);
  require(fclose(reply) == 0, "write");
  return 0;
}
