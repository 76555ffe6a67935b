/* The agent for Mono: a profiler that is installed just before the runtime starts. */
#pragma once

#include "runtimes/mono/agent/mono_api.h"

extern unsigned wishes;
/* Set once a method from outside the core library has been compiled. */
extern bool program_has_started;

void watch_code(struct mono_profiler *profiler);
void watch_heap(struct mono_profiler *profiler);
void watch_roots(struct mono_profiler *profiler);

/* Whether the class is from none of the class libraries. */
bool is_programs(struct mono_class *klass);
/* The engine's name for the class. */
const void *name_type(struct mono_class *klass);
void tell_layout(struct mono_class *klass, const void *type);

/* Native code has been given a thunk for this delegate. */
void watch_delegate(struct mono_object *delegate);
