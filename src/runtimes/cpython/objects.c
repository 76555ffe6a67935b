/* The interpreter cuts small objects from arenas, and turns to malloc whenever it cannot get one. So it is
 * refused them all. Its choice of allocator, its hooks and its count of blocks then stay as they are. */
#include "runtimes/cpython/objects.h"

#include <string.h>

#include "base/text.h"
#include "linux/process.h"
#include "linux/threads.h"
#include "runtimes/agent.h"
#include "runtimes/cpython/state.h"
#include "runtimes/runtime.h"

enum { ARENA_BYTES = 1 << 20 };

/* The same function maps the frame stack, whose pieces start smaller and may grow to an arena's size. */
static guest_addr frame_stack_caller;

static bool refuse_arena(struct cpu *cpu)
{
    guest_addr caller = guest_peek(cpu->gpr[RSP]);
    if (cpu->gpr[RSI] != ARENA_BYTES)
        frame_stack_caller = caller;
    next_block_is_small_object = caller != frame_stack_caller;
    return next_block_is_small_object && service_returns(cpu, 0);
}

/* Python then prints them at each request for an arena. */
static bool prints_statistics(void)
{
    for (char **variable = process.environment; *variable; variable++)
        if (pattern_matches("PYTHONMALLOCSTATS=?*", *variable))
            return true;
    return false;
}

void objects_expose(void)
{
    /* A profile shows the program as it runs natively. */
    if (!process.tool->reports_errors || prints_statistics())
        return;
    struct arena_allocator {
        guest_addr context, allocate, free;
    };
    /* The red zone is free at a function's entry. */
    guest_addr allocator = vcpu.cpu.gpr[RSP] - sizeof(struct arena_allocator);
    guest_addr getter = object_symbol(python.object, "PyObject_GetArenaAllocator");
    if (getter && guest_call_anywhere(getter, (uint64_t[4]){allocator}, NULL))
        translate_replace(guest_peek(allocator + offsetof(struct arena_allocator, allocate)), refuse_arena);
}

bool objects_own_stack(trace_id allocated_at)
{
    size_t count;
    const code_ref *frames = trace_frames(allocated_at, &count);
    return count > 1 && python.object && object_of(frames[1]) == python.object;
}

/* From 3.12 on, some strings get a reference count that never changes, and the table of them is dropped. */
bool objects_is_immortal(guest_addr start, size_t size, trace_id allocated_at)
{
    enum { OBJECT_BYTES = 16, TYPE_FLAGS = 168 };
    const uint64_t is_metatype = 1UL << 31;
    return size >= OBJECT_BYTES && (int32_t)guest_peek(start) < 0 && objects_own_stack(allocated_at) &&
           guest_peek(type_of(type_of(start)) + TYPE_FLAGS) & is_metatype;
}
