/* What runtimes and the debugger may ask of the profiler. All of it does nothing unless the tool is Callgrind
 * or Cachegrind. Call it on a guest thread, from a hook or a watcher, with no lock held. */
#pragma once

#include "base/text.h"
#include "symbols/generated.h"

/* Whether the tool is Callgrind, the one that has a use for interpreted functions. */
bool profile_wants_calls(void);

/* --- Interpreted functions. Places come from place_intern. --- */

/* The function of `place`, which is its first line, is called from whatever is running. From now on the cost
 * of the current native function is its own, and native calls are its calls. It ends by itself when that
 * native function returns or is unwound. Resuming a generator is a call too. */
void profile_enter(const struct source_place *place);
/* The innermost interpreted function goes on at another of its lines. */
void profile_move(const struct source_place *place);
/* Ends the innermost interpreted function of the current native call, if it has one. */
void profile_leave(void);
/* Treats the native function at `entry` as --fn-skip would. Call it before that function first runs. */
void profile_skip(guest_addr entry);

/* --- Commands, which act on every thread. --- */

/* `hint` may be NULL. */
void profile_dump(const char *hint);
void profile_zero(void);
void profile_instrument(bool on);
bool profile_is_instrumenting(void);
/* Appends lines that give the events, and each thread's open calls with their costs so far. */
void profile_status(struct text *out);
