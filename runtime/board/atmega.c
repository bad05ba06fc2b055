/* The board functions for an ATmega1284P in simavr, which has no files. The request is linked into the flash,
 * and the reply goes to the UART as lines of hexadecimal digits after a '='. Timer 1 counts the cycles. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>

#include "board.h"

enum { kUntouched = 0xC5, kLeastStackBytes = 512, kBytesInLine = 64 };

/* Behind the weights, which must lie in the first 64 KB. */
__asm__(".section .text.request, \"ax\"\nrequest: .incbin \"request\"\n.balign 2\n.text");
extern const char request[];
extern char __heap_start[];

static uint32_t bytes_read;
static uint8_t bytes_in_line;
static char* heap_end = __heap_start;
static char* stack_mark;
static volatile uint32_t overflows;

ISR(TIMER1_OVF_vect) { ++overflows; }

/* The simulator takes each byte at once, and would sleep if it were asked whether it is ready. */
static void send(char byte) {
  UDR0 = byte;
  __builtin_avr_delay_cycles(200);
}

/* To sleep without interrupts ends the simulation. */
static void stop(const char* last_words) {
  send('\n');
  while (*last_words) send(*last_words++);
  send('\n');
  cli();
  for (;;) sleep_mode();
}

void board_read(void* to, size_t bytes) {
  for (char* byte = to; bytes > 0; --bytes)
    *byte++ = pgm_read_byte_far(pgm_get_far_address(request) + bytes_read++);
}

void board_write(const void* from, size_t bytes) {
  for (const uint8_t* byte = from; bytes > 0; --bytes, ++byte) {
    if (bytes_in_line++ % kBytesInLine == 0) {
      send('\n');
      send('=');
    }
    send("0123456789abcdef"[*byte >> 4]);
    send("0123456789abcdef"[*byte & 15]);
  }
}

void* board_allocate(size_t bytes) {
  if ((uint32_t)(uintptr_t)heap_end + bytes + kLeastStackBytes > SP)
    stop("!the simulated chip has too little RAM");
  heap_end += bytes;
  return heap_end - bytes;
}

uint64_t board_clock(void) {
  uint32_t high;
  uint16_t low;
  do {
    high = overflows;
    low = TCNT1;
  } while (high != overflows || TIFR1 & 1 << TOV1);
  return (uint64_t)high << 16 | low;
}

uint64_t board_calibrate(uint32_t instructions) {
  (void)instructions;
  return 0;
}

void board_stack_mark(void) {
  cli();
  stack_mark = (char*)SP + 2; /* Above the address to return to. */
  for (volatile char* byte = heap_end; byte < (char*)SP; ++byte) *byte = (char)kUntouched;
  sei();
}

uint32_t board_stack_depth(void) {
  const volatile char* byte = heap_end;
  if (*byte != (char)kUntouched) stop("!the stack overflowed");
  while (*byte == (char)kUntouched) ++byte;
  return (uint32_t)(stack_mark + 1 - byte);
}

int main(void) {
  UCSR0B = 1 << TXEN0;
  TIMSK1 = 1 << TOIE1;
  TCCR1B = 1 << CS10;
  sei();
  harness();
  stop("");
}
