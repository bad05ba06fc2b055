/* The board functions for QEMU's RISC-V machine "virt". picolibc starts the program, and reaches the files
 * through semihosting. Under -icount the core counts its instructions exactly. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "board.h"

#define UNTOUCHED 0xC5ACCE55u
#define READ_COUNTER(number, word) \
  __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(word) : "i"((number)-4096))

enum { kInstructions = 0xC02, kInstructionsHigh = 0xC82 };

extern uint32_t __heap_end[]; /* The stack ends there too. */

static int request, reply;
static uint32_t* stack_mark;

static void require(int condition, const char* failure) {
  if (condition) return;
  puts(failure);
  _exit(EXIT_FAILURE);
}

void board_read(void* to, size_t bytes) {
  require((size_t)read(request, to, bytes) == bytes, "the board cannot read");
}

void board_write(const void* from, size_t bytes) {
  require((size_t)write(reply, from, bytes) == bytes, "the board cannot write");
}

void* board_allocate(size_t bytes) {
  void* const memory = malloc(bytes);
  require(memory != NULL, "the emulated board has too little RAM for this model");
  return memory;
}

uint64_t board_clock(void) {
  uint32_t high, low, again;
  do {
    READ_COUNTER(kInstructionsHigh, high);
    READ_COUNTER(kInstructions, low);
    READ_COUNTER(kInstructionsHigh, again);
  } while (high != again);
  return (uint64_t)high << 32 | low;
}

static __attribute__((noinline)) uint64_t time_loop(uint32_t trips) {
  const uint64_t start = board_clock();
  __asm__ volatile("1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(trips));
  return board_clock() - start;
}

/* A trip is two instructions. The difference of two loops leaves out what surrounds them. */
uint64_t board_calibrate(uint32_t instructions) { return time_loop(1 + instructions / 2) - time_loop(1); }

void board_stack_mark(void) {
  volatile uint32_t* word;
  __asm__ volatile("mv %0, sp" : "=r"(word));
  stack_mark = __builtin_dwarf_cfa(); /* The caller's stack pointer. */
  while (word > __heap_end) *--word = UNTOUCHED;
}

uint32_t board_stack_depth(void) {
  const volatile uint32_t* word = __heap_end;
  require(*word == UNTOUCHED, "the stack overflowed");
  while (*word == UNTOUCHED) ++word;
  return (uint32_t)((uintptr_t)stack_mark - (uintptr_t)word);
}

int main(void) {
  request = open("request", O_RDONLY);
  reply = open("reply", O_WRONLY | O_TRUNC);
  harness();
  _exit(EXIT_SUCCESS);
}
