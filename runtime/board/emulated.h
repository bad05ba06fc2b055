/* The board functions that the emulated Cortex-M and RISC-V boards share. Before it includes this file, a
 * board defines:
 *
 *   STACK_LIMIT               the lowest word of the stack
 *   READ_STACK_POINTER(word)  which sets `word` to the stack pointer
 *   COUNT_DOWN(trips)         a loop of two instructions that runs `trips` times
 *   stop(reason)              which prints the reason and ends the program
 *
 * The stack is measured by painting: its free part is filled with a pattern before the run, and the lowest
 * word that has changed afterwards shows how deep the run went. */
#include "board.h"

#define PAINT 0xC5ACCE55u

static uint32_t* stack_mark;

/* Inlined, it would take the frame of its caller's caller for the start of the run's stack. */
__attribute__((noinline)) void board_stack_mark(void) {
  volatile uint32_t* word;
  READ_STACK_POINTER(word);
  stack_mark = __builtin_dwarf_cfa(); /* The caller's stack pointer. */
  while (word > STACK_LIMIT) *--word = PAINT;
}

uint32_t board_stack_depth(void) {
  const volatile uint32_t* word = STACK_LIMIT;
  if (*word != PAINT) stop("the stack overflowed\n");
  while (*word == PAINT) ++word;
  return (uint32_t)((uintptr_t)stack_mark - (uintptr_t)word);
}

static __attribute__((noinline)) uint64_t time_loop(uint32_t trips) {
  const uint64_t start = board_clock();
  COUNT_DOWN(trips);
  return board_clock() - start;
}

/* The difference of two loops leaves out what surrounds them. */
uint64_t board_calibrate(uint32_t instructions) { return time_loop(1 + instructions / 2) - time_loop(1); }
