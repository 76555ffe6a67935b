/* One thread's costs and call graph. Functions act on the calling thread unless they take a recorder, whose
 * thread must then be stopped.
 *
 * The clock counts every event. An open call notes the clock at its start, and its arc gains the difference
 * at its end, which is the inclusive cost. Open calls mirror the translator's call stack, and one that was
 * made by a jump has the depth of the call that it continues. */
#pragma once

#include "base/map.h"
#include "tools/callgrind/code.h"
#include "translate/x86/gate.h"

/* A function, as told apart by its level of recursion and its callers. */
struct context {
    struct function *function; /* NULL in the root, which calls a thread's first function and its handlers */
    uint32_t running;          /* the number of the native function whose code runs in it */
    unsigned level;            /* from 1 */
    /* Its plane. One that has none spends what its arcs bring in and do not pass on. */
    uint64_t *counters;
    /* For a skipped function, or a line of an interpreted one: whose costs and calls these are, and where. */
    struct context *host;
    uint32_t host_site;
    struct context *next;  /* of the same function */
    uint64_t *unexplained; /* while a dump is made */
    unsigned caller_count;
    struct function *callers[];
};

/* What a thread knows of a function. */
struct activity {
    uint32_t open_calls;
    uint32_t planes_used;
    struct context *contexts; /* the newest first */
};

/* From `caller` to the first cost it is one cache line, which is all that a usual call touches. */
struct arc {
    struct arc *next;   /* in its bucket */
    struct arc *onward; /* that of the latest jump from its callee */
    bool is_special;    /* it needs more than push_call and pop_call */
    struct context *caller, *callee;
    uint64_t *counters; /* the callee's, or the spare plane */
    struct activity *activity;
    uint32_t site, function; /* an instruction's number, and the callee's */
    /* The light code may follow it while open_calls - least_open <= open_span, which for some is never. */
    uint32_t least_open, open_span;
    uint64_t calls;
    uint64_t cost[];
};

/* It repeats what its arc tells, so that a return to it need not look there. */
struct open_call {
    uintptr_t depth; /* vcpu.call_top */
    struct arc *arc;
    struct context *context;
    uint64_t *counters;
    uint32_t running;
    bool is_special;
    uint64_t start[];
};

/* What a handler interrupted. The clock goes back to it afterwards. */
struct interruption {
    bool was_collecting;
    uint32_t site, hint;
    uint64_t clock[EVENT_COUNT];
};

struct indirect_jump {
    struct context *context;
    uint32_t site;
    code_ref target;
    uint64_t count;
};

/* What outlasts a thread. The next thread with the same id carries it on. */
struct ledger {
    unsigned thread_id;
    struct recorder *recorder; /* NULL between threads */
    ARRAY(uint64_t *) planes;
    uint64_t *spare_plane; /* takes the counts that nobody wants */
    struct arc **buckets;
    size_t bucket_count, arc_count;
    struct map activities, contexts, jumps, lines;
    struct arc *root;
    char *room, *room_end; /* for arcs and activities */
};

struct recorder {
    /* Translated code uses these. */
    uint64_t *counters;
    uint32_t running;
    uint32_t site, target; /* of the call or jump under way: an instruction's number and a function's */
    uint32_t hint;         /* for a call: the slot that holds the arc of its site's latest */
    uint64_t clock[EVENT_COUNT];

    struct open_call *top, *last, *first; /* `first` is the root, and there is room up to `last` */
    size_t call_bytes;
    struct arc **buckets;
    size_t bucket_mask;
    bool is_collecting;
    uint64_t *spare_plane;
    const uint64_t *now; /* `clock`, or `frozen` while not collecting */
    uint64_t frozen[EVENT_COUNT];
    ARRAY(struct interruption) interruptions;
    ARRAY(guest_addr) frames; /* of interpreted functions, by the index of the line's open call */
    struct ledger *ledger;
    /* Dumps that must wait until the thread is outside the cache. */
    ARRAY(struct due {
        enum action action;
        const struct function *function;
    })
    due;
};

extern PER_THREAD struct recorder recorder;

/* --- recorder.c --- */

struct ledger *recorder_start(unsigned thread_id);
void recorder_end(struct recorder *ending);
/* By thread id, from 1. NULL past the last. Needs the other threads stopped. */
struct ledger *ledger_numbered(unsigned thread_id);

void recorder_set_collecting(bool on);
/* Adds the cost of the open calls so far to their arcs, and lets them start afresh. */
void recorder_settle(struct recorder *stopped);
/* Calls `visit` with each open call, innermost first, and the clock that it is to be measured by. */
void recorder_for_each_call(struct recorder *stopped,
                            void (*visit)(struct open_call *, const uint64_t *, void *), void *context);

/* The whole of what record_call, record_jump and record_return do. */
void recorder_call(void);
void recorder_jump(void);
void recorder_return(void);

/* Makes the open calls those of the translator's stack, after a switch or a time without instrumentation. */
void recorder_rebuild(void);
/* The dispatcher goes on at rip, which may be in another function. */
void recorder_resume(void);
void recorder_enter_handler(void);
void recorder_leave_handler(void);

/* These make up the step_listener. */
guest_addr recorder_innermost_frame(void);
void recorder_enter_place(const struct source_place *place, guest_addr frame);
void recorder_move_to_place(const struct source_place *place);
void recorder_leave_place(void);

/* Adds to an event of the instruction, in the current context. */
void recorder_add(uint32_t instruction, enum event event, uint64_t amount);
void recorder_note_jump(uint32_t site, guest_addr target);

/* --- light_calls.c: for translated code, which has set `site` and `target` for the first two --- */

struct call_recorders {
    void (*call)(void), (*jump)(void), (*leave)(void);
};
/* Those for a cost of one event, and for any. */
extern const struct call_recorders single_event_recorders, general_recorders;

/* --- Shared by both. `count` is events.count. --- */

LIGHT_INLINE struct open_call *call_at(const struct open_call *call, ptrdiff_t steps, unsigned count)
{
    return (struct open_call *)((char *)call +
                                steps * (ptrdiff_t)(sizeof *call + count * sizeof *call->start));
}

LIGHT_INLINE size_t arc_hash(const struct context *caller, uint32_t site, uint32_t function)
{
    return ((uintptr_t)caller + site + ((uint64_t)function << 20)) * 0x9e3779b97f4a7c15U >> 36;
}

/* Lets the code of the call count. */
LIGHT_INLINE void make_top(struct open_call *call, uint32_t running, uint64_t *counters)
{
    recorder.top = call;
    recorder.running = running;
    recorder.counters = LIKELY(recorder.is_collecting) ? counters : recorder.spare_plane;
}

LIGHT_INLINE void push_call(struct open_call *call, struct arc *arc, uint32_t running, uintptr_t depth,
                            unsigned count)
{
    call->depth = depth;
    call->arc = arc;
    call->context = arc->callee;
    call->running = running;
    call->is_special = false;
    call->counters = arc->counters;
    make_top(call, running, call->counters);
    const uint64_t *now = recorder.now;
    for (unsigned i = 0; i < count; i++)
        call->start[i] = now[i];
    arc->activity->open_calls++;
    arc->calls += recorder.is_collecting;
}

/* Returns the call below, for make_top. */
LIGHT_INLINE struct open_call *pop_call(struct open_call *call, unsigned count)
{
    struct arc *arc = call->arc;
    const uint64_t *now = recorder.now;
    for (unsigned i = 0; i < count; i++)
        arc->cost[i] += now[i] - call->start[i];
    arc->activity->open_calls--;
    return call_at(call, -1, count);
}

/* A chain of jumps is cut here, since it may be a loop. */
enum { MAX_JUMP_CHAIN = 8 };
/* Set in `target` for a jump to the middle of a function, which may be a way back to an open call. */
enum { INTO_MIDDLE = 1 << 30 };
