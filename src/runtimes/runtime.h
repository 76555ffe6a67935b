/* What vigil asks of a managed runtime, and what a runtime tells it. runtimes.c lists the runtimes.
 *
 * A runtime names its code and gives it roles in the JIT code map, symbols/generated.h. It runs code in the
 * guest through an agent, agent.h. It tells of its heap through collections.h. */
#pragma once

#include "linux/tool.h"
#include "report/report.h"
#include "symbols/generated.h"

/* Any member but the first two may be NULL. They are called as a tool's hooks are, unless a comment says
 * otherwise, and the others only once `recognises` has returned true. */
struct runtime {
    const char *name;
    /* Sees each object as its code is mapped: before it is relocated, and before any of it has run. */
    bool (*recognises)(struct object *object);
    bool lacks_gc_trace, lacks_gc_stress; /* a user who asks for one is told */

    /* For ROLE_INTERPRETER code. These two are called wherever a stack is recorded. */
    frame_interpreter *interpreted_frames;
    frame_fingerprinter *interpreted_fingerprint;
    /* For the leak search: whether a pointer into a block from this stack is as good as one to its start. */
    bool (*points_into_block)(trace_id allocated_at);
    /* Whether the runtime never frees this block, by design, and may have no pointer to it. */
    bool (*keeps_block)(guest_addr start, size_t size, trace_id allocated_at);
    /* vcpu.fault is about to reach a handler. True if the runtime provoked it, as for a null check. */
    bool (*expects_fault)(void);
    /* Adds notes on the address to an error, and says whether it knew the address. */
    bool (*describes_address)(struct error *error, guest_addr address);
    /* Makes a full collection, with guest_call_anywhere. False if this thread cannot do so now. */
    bool (*collect)(void);
    /* With the threads stopped: adds what the program keeps alive, and with `scans_stacks` what they hold. */
    void (*find_retained)(retained_list *found, bool scans_stacks);

    /* Code that lies in no object is about to be translated: the last moment to name it. */
    void (*code_reached)(guest_addr pc);
    void (*thread_named)(const char *name);
    void (*after_syscall)(const struct syscall *call);
};

/* An `expects_fault` for generated code that leaves it to the processor to notice null. */
bool fault_is_null_check(void);

/* The hooks by which the core reaches every runtime. The process calls them before the tool's. */
extern const struct tool runtime_hooks;

/* --- For tools. --- */

/* Whether any runtime has been recognised. */
bool runtimes_are_present(void);
bool runtimes_expect_fault(void);
bool runtimes_describe_address(struct error *error, guest_addr address);
bool runtimes_point_into_block(trace_id allocated_at);
bool runtimes_keep_block(guest_addr start, size_t size, trace_id allocated_at);
/* Whether any that is present can be made to collect. */
bool runtimes_can_collect(void);
/* Asks each runtime in turn until one has collected. */
bool runtimes_collect(void);
void runtimes_find_retained(retained_list *found, bool scans_stacks);

/* Whether a runtime made this call for its own use, itself or through the C library. */
bool runtimes_own_stack(trace_id stack);

/* Set by a runtime whose next malloc on this thread is for one of its small objects. The tool clears it. */
extern PER_THREAD bool next_block_is_small_object;

/* Set by a runtime while the calling thread collects: ROLE_RUNTIME code then counts as ROLE_COLLECTOR. */
extern PER_THREAD bool thread_is_collecting;

static inline bool role_is_collector(enum code_role role)
{
    return role >= ROLE_COLLECTOR || (role == ROLE_RUNTIME && thread_is_collecting);
}
