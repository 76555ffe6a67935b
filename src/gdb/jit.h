/* Generated code, for gdb's JIT interface. Private to this folder. It runs on the conductor.
 *
 * gdb is told of a library that defines that interface's two symbols, at addresses that only it can read.
 * When the code has changed, it is shown made-up stops at the hook before the real one: the first withdraws
 * the old symbol file, and the second offers one for all the code that is live. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

#define JIT_BASE (7 * GUEST_END)
#define JIT_HOOK JIT_BASE

/* These bracket a debugger's stay. */
void jit_begin(void);
void jit_end(void);

/* The library's path; NULL if the guest has no generated code. */
const char *jit_library(void);
/* Whether gdb has a breakpoint on the hook. */
void jit_set_listening(bool is_set);
/* True if gdb must be shown a stop at the hook, for which all is then ready. */
bool jit_has_news(void);

/* Reads from JIT_BASE or above. Returns how many bytes there were. */
size_t jit_read(void *to, guest_addr from, size_t length);
