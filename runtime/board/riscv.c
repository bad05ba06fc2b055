/* The board functions for QEMU's RISC-V machine "virt". picolibc starts the program, and reaches the files
 * through semihosting. Under -icount the core counts its instructions exactly. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "board.h"

#define READ_COUNTER(number, word) \
  __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(word) : "i"((number)-4096))

enum { kInstructions = 0xC02, kInstructionsHigh = 0xC82 };

extern uint32_t __heap_end[]; /* The stack ends there too. */

static int request, reply;

static void stop(const char* reason) {
  fputs(reason, stdout);
  _exit(EXIT_FAILURE);
}

void board_read(void* to, size_t bytes) {
  if ((size_t)read(request, to, bytes) != bytes) stop("the board cannot read\n");
}

void board_write(const void* from, size_t bytes) {
  if ((size_t)write(reply, from, bytes) != bytes) stop("the board cannot write\n");
}

void* board_allocate(size_t bytes) {
  void* const memory = malloc(bytes);
  if (memory == NULL) stop("the emulated board has too little RAM for this model\n");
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

#define STACK_LIMIT __heap_end
#define READ_STACK_POINTER(word) __asm__ volatile("mv %0, sp" : "=r"(word))
#define COUNT_DOWN(trips) __asm__ volatile("1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(trips))
#include "emulated.h"

int main(void) {
  request = open("request", O_RDONLY);
  reply = open("reply", O_WRONLY | O_TRUNC);
  harness();
  _exit(EXIT_SUCCESS);
}
