/* The build includes this ahead of tone.c, so that the model feeds the watchdog after each kernel. */
#ifndef HOOKS_H
#define HOOKS_H

void feed_watchdog(void);
#define TONE_KERNEL_END(k) feed_watchdog()

#endif
