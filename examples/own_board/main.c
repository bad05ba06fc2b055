/* All that a board needs for `onnxcc verify --port`. This one is QEMU's RISC-V machine "virt", with a 16550
 * UART. */
#include "onnxcc_serial.h"

#define UART_DATA (*(volatile uint8_t*)0x10000000)
#define UART_STATUS (*(volatile uint8_t*)0x10000005)

enum { kHasByte = 0x01, kHasRoom = 0x20 };

void onnxcc_send(uint8_t byte) {
  while (!(UART_STATUS & kHasRoom)) continue;
  UART_DATA = byte;
}

uint8_t onnxcc_receive(void) {
  while (!(UART_STATUS & kHasByte)) continue;
  return UART_DATA;
}

int main(void) { onnxcc_serve(); }
