/* The board functions of a real chip, over its serial port. compiler/tools/serial_toolchain.cc is the other
 * side.
 *
 * The board asks for each piece of the request, so that none arrives while it computes:
 *
 *   the host sends      the board sends
 *   '?'                 "onnxcc", whether it counts cycles, and the 16 characters of FIRMWARE_ID
 *   '!'                 it starts, and then sends any number of
 *                         'R', a count, and a sum. The host answers with 'D', that many bytes, and a sum
 *                         'W', a count, that many bytes, and a sum
 *                       and at last 'E'; or 'X' if an answer was garbled
 *
 * A sum is the two bytes of Fletcher's checksum of what came after the letter. */
#include "onnxcc_serial.h"

#include <setjmp.h>

#include "board.h"
#include "firmware.h"

/* Define ONNXCC_CYCLES as a reading of any other 32-bit counter of cycles. */
#if !defined(ONNXCC_CYCLES) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && defined(__thumb2__)
#define WORD_AT(address) (*(volatile uint32_t*)(address))
#define ONNXCC_CYCLES WORD_AT(0xE0001004)
/* Turns on the trace unit, unlocks it on a Cortex-M7, and starts its counter. */
#define START_COUNTER \
  (WORD_AT(0xE000EDFC) |= 1u << 24, WORD_AT(0xE0001FB0) = 0xC5ACCE55, WORD_AT(0xE0001000) |= 1)
#elif !defined(ONNXCC_CYCLES) && defined(__riscv) && !defined(ESP_PLATFORM)
static uint32_t read_mcycle(void) {
  unsigned long cycles;
  __asm__ volatile(".insn i 0x73, 2, %0, x0, 0xB00 - 4096" : "=r"(cycles));
  return (uint32_t)cycles;
}
#define ONNXCC_CYCLES read_mcycle()
#elif !defined(ONNXCC_CYCLES)
#define ONNXCC_CYCLES 0
#endif
#ifndef START_COUNTER
#define START_COUNTER 0
#endif

enum { kLongestPiece = 56 }; /* It fits the buffer of an Arduino. */

static unsigned char pool[BUFFER_BYTES + 3 * BUFFERS * BOARD_LINE_BYTES];
static size_t allocated;
static jmp_buf waiting;
static uint8_t sum_of_bytes, sum_of_sums;

static uint8_t summed(uint8_t byte) {
  sum_of_bytes = (uint8_t)((sum_of_bytes + byte) % 255);
  sum_of_sums = (uint8_t)((sum_of_sums + sum_of_bytes) % 255);
  return byte;
}

static void send_piece(uint8_t letter, uint8_t count, const uint8_t* bytes) {
  sum_of_bytes = sum_of_sums = 0;
  onnxcc_send(letter);
  onnxcc_send(summed(count));
  for (uint8_t k = 0; bytes != NULL && k < count; ++k) onnxcc_send(summed(bytes[k]));
  onnxcc_send(sum_of_bytes);
  onnxcc_send(sum_of_sums);
}

static void expect(uint8_t byte) {
  if (onnxcc_receive() == byte) return;
  onnxcc_send('X');
  longjmp(waiting, 1);
}

static uint8_t piece_of(size_t bytes) { return (uint8_t)(bytes < kLongestPiece ? bytes : kLongestPiece); }

void board_read(void* to, size_t bytes) {
  for (uint8_t* byte = to; bytes > 0; bytes -= piece_of(bytes)) {
    send_piece('R', piece_of(bytes), NULL);
    sum_of_bytes = sum_of_sums = 0;
    expect('D');
    for (uint8_t k = 0; k < piece_of(bytes); ++k) *byte++ = summed(onnxcc_receive());
    expect(sum_of_bytes);
    expect(sum_of_sums);
  }
}

void board_write(const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += piece_of(bytes - done))
    send_piece('W', piece_of(bytes - done), (const uint8_t*)from + done);
}

void* board_allocate(size_t bytes) {
  allocated += bytes;
  return pool + allocated - bytes;
}

/* It loses a turn of the counter if a run takes 2^32 cycles. */
uint64_t board_clock(void) {
  static uint64_t cycles;
  return cycles += (uint32_t)((uint32_t)(ONNXCC_CYCLES) - (uint32_t)cycles);
}

uint64_t board_calibrate(uint32_t instructions) {
  (void)instructions;
  return 0;
}

void board_stack_mark(void) {}

uint32_t board_stack_depth(void) { return 0; }

static void send_text(const char* text) {
  while (*text != 0) onnxcc_send((uint8_t)*text++);
}

static void introduce(void) {
  const uint64_t before = board_clock();
  send_text("onnxcc");
  onnxcc_send(board_clock() != before ? '1' : '0');
  send_text(FIRMWARE_ID);
}

void onnxcc_serve(void) {
  (void)START_COUNTER;
  setjmp(waiting);
  for (;;) {
    const uint8_t order = onnxcc_receive();
    if (order == '?') introduce();
    if (order != '!') continue;
    allocated = 0;
    harness();
    onnxcc_send('E');
  }
}
