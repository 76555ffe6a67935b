/* A thread's `tool_state`: where its per-thread data is, for other threads to read while it is stopped. */
#pragma once

#include "tools/memcheck/heap/heap.h"
#include "tools/memcheck/x86/registers.h"

struct memcheck_thread {
    const struct register_shadow *registers;
    struct heap_thread *heap;
};
