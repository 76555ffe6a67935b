/* --gdb=yes: a gdb on the guest's terminal. It is no child of the guest's, which cannot notice it. */
#pragma once

#include <stdbool.h>

/* Starts gdb and has it attach. The other threads must be stopped. */
void terminal_start_gdb(void);
/* Whether it has been started, and has not been seen to end. Safe in a signal handler. */
bool terminal_has_gdb(void);
/* Waits that long for it to end; a negative time is for ever. */
void terminal_await_gdb(int milliseconds);
/* In the child of a fork. */
void terminal_forget_gdb(void);

/* The path of vigil-ctl. The caller frees it. */
char *control_program(void);
