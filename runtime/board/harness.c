/* The test program of `onnxcc verify` and `onnxcc bench`. It runs the model as the request says, on buffers
 * full of poison and followed by guards. compiler/tools/test_program.cc writes signature.h, and
 * compiler/tools/trial.h describes the request and the reply. */
#include <string.h>

#include "board.h"

struct buffer {
  size_t bytes;
  size_t width;                            /* Of an element; for the arena, its alignment. */
  enum { APART, IN_ARENA, IN_STATE } home; /* Where the model has it. */
  int arena;
  size_t offset;
};

#include "signature.h"

/* A sanitizer watches the ends of the buffers better, reads included. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GUARD_BYTES 0
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(GUARD_BYTES)
#define GUARD_BYTES 0
#endif
#ifndef GUARD_BYTES
#define GUARD_BYTES BOARD_LINE_BYTES
#endif

enum {
  kBuffers = PORTS + ARENAS,
  kIdle = KERNELS, /* A kernel that does nothing, which shows what the measuring itself costs. */
  kCacheLine = BOARD_LINE_BYTES,
  kGuard = 0xA5,
  kPersistent = 4 /* The blocks that keep their contents from one trial to the next. */
};

/* Not static, so that the blocks stay reachable in the eyes of a leak checker. */
unsigned char* harness_blocks[kBuffers + kPersistent];
static unsigned char* memory[kBuffers];
static int32_t sizes[SIZES + 1];
static unsigned char is_given[INPUTS + 1]; /* Otherwise it is a state that carries on. */
static void *weights, *prepared, *state, *room;

static int profiling;
static uint64_t started[KERNELS + 1], spent[KERNELS + 1], calls[KERNELS + 1], least[KERNELS + 1];

void harness_begin(int kernel) {
  if (profiling) started[kernel] = board_clock();
}

void harness_end(int kernel) {
  if (!profiling) return;
  spent[kernel] += board_clock() - started[kernel];
  ++calls[kernel];
}

static uint64_t read_number(void) {
  unsigned char bytes[8];
  uint64_t number = 0;
  board_read(bytes, sizeof bytes);
  for (int k = 7; k >= 0; --k) number = number << 8 | bytes[k];
  return number;
}

static void write_number(uint64_t number) {
  unsigned char bytes[8];
  for (int k = 0; k < 8; ++k) bytes[k] = (unsigned char)(number >> 8 * k);
  board_write(bytes, sizeof bytes);
}

static void swap_if_big_endian(int port) {
  const uint16_t one = 1;
  const size_t width = buffers[port].width;
  if (*(const unsigned char*)&one) return;
  for (size_t at = 0; at < buffers[port].bytes; at += width) {
    for (unsigned char *low = memory[port] + at, *high = low + width - 1; low < high; ++low, --high) {
      const unsigned char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

/* Timed buffers start on a cache line. The others get no more alignment than the header promises. */
static void place_buffer(int k, int timed, int poison) {
  const size_t width = buffers[k].width, line = width > kCacheLine ? width : kCacheLine;
  const size_t slack = GUARD_BYTES ? 2 * line : width > 8 ? width : 0;
  if (!harness_blocks[k]) harness_blocks[k] = board_allocate(slack + buffers[k].bytes + GUARD_BYTES);
  memory[k] = harness_blocks[k];
  if (GUARD_BYTES) {
    memory[k] += -(uintptr_t)memory[k] % line + (timed ? 0 : width);
  } else {
    memory[k] += -(uintptr_t)memory[k] % width;
  }
  memset(memory[k], poison, buffers[k].bytes);
  for (int i = 0; i != GUARD_BYTES; ++i) memory[k][buffers[k].bytes + i] = kGuard;
}

/* One more than the number of the first buffer that was overrun, or 0. */
static int overrun_buffer(void) {
  for (int k = 0; k != kBuffers; ++k) {
    for (int i = 0; i != GUARD_BYTES; ++i) {
      if (memory[k][buffers[k].bytes + i] != kGuard) return k + 1;
    }
  }
  return 0;
}

static uint64_t min_of(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t saturating_sub(uint64_t a, uint64_t b) { return a - min_of(a, b); }

struct outcome {
  int status;
  uint64_t time, clock_cost;
  uint32_t stack;
};

static unsigned char* home_of(int port) {
  const struct buffer* buffer = &buffers[port];
  return (buffer->home == IN_STATE ? (unsigned char*)state : memory[PORTS + buffer->arena]) + buffer->offset;
}

/* What is measured lies between two marks, so what is taken off for the measuring has two as well. */
#define TWO_IDLE_MARKS    \
  BOARD_MARK(MARK_PAUSE); \
  BOARD_MARK(MARK_PAUSE)

/* Runs the model once, and keeps in `best` and `least` the lowest costs so far. */
static void call_model(struct outcome* best) {
  for (int k = 0; k != INPUTS; ++k) {
    if (buffers[k].home != APART) memcpy(home_of(k), memory[k], buffers[k].bytes);
  }
  SET_LENGTHS
  memset(spent, 0, sizeof spent);
  memset(calls, 0, sizeof calls);
  board_stack_mark();
  const uint64_t before = board_clock();
  TWO_IDLE_MARKS;
  const uint64_t start = board_clock();
  BOARD_MARK(MARK_START);
  best->status = CALL_MODEL;
  BOARD_MARK(MARK_FINISH);
  const uint64_t end = board_clock();
  best->stack = board_stack_depth();
  best->time = min_of(best->time, end - start);
  best->clock_cost = min_of(best->clock_cost, start - before);
  harness_begin(kIdle);
  TWO_IDLE_MARKS;
  harness_end(kIdle);
  for (int k = 0; k <= kIdle; ++k) least[k] = min_of(least[k], spent[k]);
}

static void serve_trial(int is_first) {
  const int poison = (int)read_number();
  const uint64_t duration = read_number();
  profiling = (int)read_number();
  const int continues = (int)read_number();
  if (!continues) (void)RESET_MODEL;
  for (int k = 0; k != kBuffers; ++k) place_buffer(k, duration != 0, poison);
  int preparation = PREPARE_MODEL;
  if (is_first && preparation == 0) preparation = TEST_MODEL;
  for (int k = PORTS; k != kBuffers; ++k) memset(memory[k], poison, buffers[k].bytes);
  for (int k = 0; k != SIZES; ++k) sizes[k] = (int32_t)read_number();
  for (int k = 0; k != INPUTS; ++k) {
    const size_t bytes = (size_t)read_number();
    board_read(memory[k], bytes);
    swap_if_big_endian(k);
    is_given[k] = bytes != 0;
    if (buffers[k].home == IN_STATE && !is_given[k]) memcpy(memory[k], home_of(k), buffers[k].bytes);
  }

  struct outcome best = {0, UINT64_MAX, UINT64_MAX, 0};
  memset(least, 0xFF, sizeof least);
  const uint64_t start = board_clock();
  int rounds = 0;
  do {
    call_model(&best);
  } while (duration != 0 && best.status == 0 && (++rounds < 3 || board_clock() - start < duration));

  write_number((uint64_t)(preparation ? preparation : best.status));
  write_number((uint64_t)overrun_buffer());
  write_number(saturating_sub(best.time, best.clock_cost));
  write_number(best.stack);
  for (int k = 0; k != KERNELS; ++k) {
    write_number(saturating_sub(least[k], calls[k] * least[kIdle]));
    write_number(calls[k]);
  }
  for (int k = INPUTS; k != PORTS; ++k) {
    if (buffers[k].home != APART) memcpy(memory[k], home_of(k), buffers[k].bytes);
    swap_if_big_endian(k);
    board_write(memory[k], buffers[k].bytes);
  }
}

static void* allocate_persistent(int k, size_t bytes) {
  unsigned char* const block = harness_blocks[kBuffers + k] = board_allocate(bytes + kCacheLine);
  return memset(block + -(uintptr_t)block % kCacheLine, kGuard, bytes);
}

void harness(void) {
  memset(harness_blocks, 0, sizeof harness_blocks); /* A real board serves many requests. */
  weights = allocate_persistent(0, WEIGHTS_BYTES);
  prepared = allocate_persistent(1, PREPARED_BYTES);
  state = allocate_persistent(2, STATE_BYTES);
  room = allocate_persistent(3, ROOM_BYTES);
  board_read(weights, WEIGHTS_BYTES);
  write_number(board_calibrate((uint32_t)read_number()));
  for (uint64_t trials = read_number(), k = 0; k < trials; ++k) serve_trial(k == 0);
}
