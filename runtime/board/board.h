/* What the test program needs from the machine that runs it: each of the other sources here supplies it. */
#ifndef ONNXCC_BOARD_H
#define ONNXCC_BOARD_H

#include <stddef.h>
#include <stdint.h>

/* How far apart the buffers lie, and how many bytes guard the end of each. */
#if SIZE_MAX > 0xFFFF
#define BOARD_LINE_BYTES 64
#else
#define BOARD_LINE_BYTES 8
#endif

/* The two files that onnxcc and the program exchange. A failure ends the program. */
void board_read(void* to, size_t bytes);
void board_write(const void* from, size_t bytes);

/* Memory that is never freed. */
void* board_allocate(size_t bytes);

/* Nanoseconds on a host, ticks of a counter on a microcontroller. */
uint64_t board_clock(void);

/* The ticks that a loop of this many instructions takes, or 0 where instructions are not counted. */
uint64_t board_calibrate(uint32_t instructions);

/* The deepest use of the stack below the caller, between the two calls; 0 where it is not measured. */
void board_stack_mark(void);
uint32_t board_stack_depth(void);

/* The test program, which the board's start-up calls. */
void harness(void);

/* Labels a place in the code, at which the estimate of cycles starts, stops or turns to a kernel. The label
 * has an instruction of its own, so that no two share an address. compiler/tools/cycles/meter.h reads them.
 */
enum { MARK_START, MARK_FINISH, MARK_PAUSE, MARK_RESUME, MARK_KERNEL };
#if defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define BOARD_MARK(mark) __asm__ volatile("board_mark_%c0_%=: nop" : : "i"(mark) : "memory")
#else
#define BOARD_MARK(mark) (void)0
#endif

#endif
