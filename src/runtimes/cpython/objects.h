/* Python's objects, as Memcheck's blocks. */
#pragma once

#include "translate/traces.h"

/* Has the interpreter get its small objects from malloc. Call it from a watcher at a function's entry. */
void objects_expose(void);

/* Whether the interpreter called malloc. It puts headers before its objects, and points past them. */
bool objects_own_stack(trace_id allocated_at);
bool objects_is_immortal(guest_addr start, size_t size, trace_id allocated_at);
