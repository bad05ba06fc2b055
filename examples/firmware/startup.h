#ifndef STARTUP_H
#define STARTUP_H

/* Prints through the debugger or the emulator. */
void debug_print(const char* text);

#endif
