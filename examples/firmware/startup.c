/* All that a Cortex-M4 needs before main(), and semihosting in place of a serial port. */
#include "startup.h"

#include <stdint.h>
#include <string.h>

/* Two requests of Arm's semihosting interface, and the reasons that the second one takes. */
enum { kPrint = 0x04, kExit = 0x18, kExitSuccess = 0x20026, kExitFailure = 0x20023 };

/* firmware.ld defines these addresses. */
extern char data_image[], data_begin[], data_end[], bss_begin[], bss_end[], initial_stack[];
int main(void);

static void call_debugger(int request, uintptr_t argument) {
  __asm__ volatile("mov r0, %0\n mov r1, %1\n bkpt #0xAB"
                   :
                   : "r"(request), "r"(argument)
                   : "r0", "r1", "memory");
}

void debug_print(const char* text) { call_debugger(kPrint, (uintptr_t)text); }

static void fault_handler(void) {
  for (;;) call_debugger(kExit, kExitFailure);
}

void reset_handler(void) {
  volatile uint32_t* const coprocessor_access = (volatile uint32_t*)0xE000ED88;
  *coprocessor_access |= 0xFu << 20; /* Turns the floating-point unit on. */
  __asm__ volatile("dsb\n isb");
  memcpy(data_begin, data_image, (size_t)(data_end - data_begin));
  memset(bss_begin, 0, (size_t)(bss_end - bss_begin));
  const int status = main();
  for (;;) call_debugger(kExit, status == 0 ? kExitSuccess : kExitFailure);
}

__attribute__((section(".vector_table"), used)) static const struct {
  char* stack;
  void (*reset)(void);
  void (*nmi)(void);
  void (*hard_fault)(void);
} vector_table = {initial_stack, reset_handler, fault_handler, fault_handler};
