/* The agent for Mono: a profiler that is installed just before the runtime starts. */
#pragma once

#include "runtimes/mono/agent/mono_api.h"

extern unsigned wishes;
/* Set once a method from outside the core library has been compiled. */
extern bool program_has_started;

void watch_code(struct mono_profiler *profiler);
void watch_heap(struct mono_profiler *profiler);

/* Native code has been given a thunk for this delegate. */
void watch_delegate(struct mono_object *delegate);
