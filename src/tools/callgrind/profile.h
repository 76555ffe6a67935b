/* What the debugger may ask of the profiler, for every thread. All of it does nothing unless the tool is
 * Callgrind or Cachegrind. Call it on a guest thread, from a hook or a watcher, with no lock held. */
#pragma once

#include "base/text.h"

/* `hint` may be NULL. */
void profile_dump(const char *hint);
void profile_zero(void);
void profile_instrument(bool on);
bool profile_is_instrumenting(void);
/* Appends lines that give the events, and each thread's open calls with their costs so far. */
void profile_status(struct text *out);
