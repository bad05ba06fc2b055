/* Start-up and the board functions for Arm's MPS2 and MPS3 boards, as QEMU emulates them. Files go through
 * semihosting. FPGAIO_BASE and FPGAIO_HZ describe the board's counter, and under -icount each instruction
 * advances it by the same time. */
#include <string.h>

#include "board.h"

#define SCB_CCR (*(volatile uint32_t*)0xE000ED14)
#define SCB_CPACR (*(volatile uint32_t*)0xE000ED88)
#define FPGAIO_HUNDREDTHS (*(volatile uint32_t*)(FPGAIO_BASE + 0x14))
#define FPGAIO_COUNTER (*(volatile uint32_t*)(FPGAIO_BASE + 0x18))

enum { kOpen = 0x01, kPrint = 0x04, kWrite = 0x05, kRead = 0x06, kExit = 0x18 };
enum { kReadBinary = 1, kWriteBinary = 5 };
enum { kExitSuccess = 0x20026, kExitFailure = 0x20023 };

extern uint32_t stack_begin[], stack_end[];
extern char heap_begin[], heap_end[];

static uintptr_t request, reply;

static uintptr_t ask_host(uintptr_t operation, uintptr_t argument) {
  register uintptr_t result __asm__("r0") = operation;
  register uintptr_t block __asm__("r1") = argument;
  __asm__ volatile("bkpt #0xAB" : "+r"(result) : "r"(block) : "memory");
  return result;
}

static void stop(const char* reason) {
  ask_host(kPrint, (uintptr_t)reason);
  for (;;) ask_host(kExit, kExitFailure);
}

static uintptr_t file_operation(uintptr_t operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  const uintptr_t block[] = {a, b, c};
  return ask_host(operation, (uintptr_t)block);
}

static uintptr_t open_file(const char* name, uintptr_t mode) {
  return file_operation(kOpen, (uintptr_t)name, mode, strlen(name));
}

void board_read(void* to, size_t bytes) {
  if (bytes && file_operation(kRead, request, (uintptr_t)to, bytes)) stop("the board cannot read\n");
}

void board_write(const void* from, size_t bytes) {
  if (bytes && file_operation(kWrite, reply, (uintptr_t)from, bytes)) stop("the board cannot write\n");
}

void* board_allocate(size_t bytes) {
  static char* next = heap_begin;
  if (bytes > (size_t)(heap_end - next)) stop("the emulated board has too little RAM for this model\n");
  next += bytes;
  return next - bytes;
}

/* The counter wraps within minutes, so the slow clock supplies the upper bits. */
uint64_t board_clock(void) {
  const uint32_t fine = FPGAIO_COUNTER;
  const uint64_t coarse = (uint64_t)FPGAIO_HUNDREDTHS * (FPGAIO_HZ / 100);
  return coarse + (uint64_t)(int64_t)(int32_t)(fine - (uint32_t)coarse);
}

#define STACK_LIMIT stack_begin
#define READ_STACK_POINTER(word) __asm__ volatile("mov %0, sp" : "=r"(word))
#define COUNT_DOWN(trips) \
  __asm__ volatile(".syntax unified\n1: subs %0, %0, #1\n bne 1b" : "+l"(trips) : : "cc")
#include "emulated.h"

#if !defined(__ARM_FEATURE_UNALIGNED) && defined(__thumb2__)
/* newlib's memcpy for these cores makes unaligned accesses. The pointers are volatile so that the loops do
 * not become calls of memcpy. */
void* memcpy(void* to, const void* from, size_t bytes) {
  size_t at = 0;
  if (((uintptr_t)to | (uintptr_t)from) % 4 == 0) {
    for (; at + 4 <= bytes; at += 4)
      ((volatile uint32_t*)to)[at / 4] = ((const volatile uint32_t*)from)[at / 4];
  }
  for (; at < bytes; ++at) ((volatile char*)to)[at] = ((const volatile char*)from)[at];
  return to;
}
#endif

static void on_fault(void) {
  stop("processor fault: a bad address, an unaligned access or a bad instruction\n");
}

/* The emulator has loaded every section in place, and zeroed the rest. */
void on_reset(void) {
#ifndef __ARM_FEATURE_UNALIGNED
  SCB_CCR |= 1u << 3; /* Trap unaligned accesses, as an M0 does, since the code is built to make none. */
#endif
  SCB_CPACR |= 0xFu << 20; /* Full access to floating point and Helium, on a core that has them. */
  __asm__ volatile("dsb\n isb" : : : "memory");
  request = open_file("request", kReadBinary);
  reply = open_file("reply", kWriteBinary);
  harness();
  ask_host(kExit, kExitSuccess);
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[6])(void);
} vectors = {stack_end, {on_reset, on_fault, on_fault, on_fault, on_fault, on_fault}};
