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
    uint32_t open_toggles; /* its open calls, if it toggles collection */
    uint32_t planes_used;
    struct context *contexts; /* the newest first */
};

/* How deep a thread is in a function's recursion. One comparison of `word` tells both. */
union nesting {
    struct {
        uint32_t open_calls; /* no more than its levels tell apart */
        uint32_t offset;     /* its own among the ledger's, once the thread has called the function */
    };
    uint64_t word;
};

/* From `caller` to the first cost it fills one cache line. */
struct arc {
    struct arc *next; /* in its bucket */
    uint32_t site;    /* an instruction's number */
    uint32_t running; /* as in the callee */
    uint32_t hint;    /* that of the site, once the arc has been hinted */
    struct context *caller, *callee;
    /* The planes in which the two count. The second is NULL if only recorder.c may follow the arc. */
    uint64_t *counters, *callers_counters;
    union nesting before, after; /* the callee's, and what the call makes of it */
    uint64_t calls;
    uint64_t cost[];
};

struct open_call {
    uintptr_t depth; /* vcpu.call_top */
    struct arc *arc;
    uint64_t start[];
};

/* A clock has a cell for each event in use, and after those a second one for instructions. Runs add to the
 * two by turns, since an addition to memory must wait for the one before. */
enum { CLOCK_CELLS = EVENT_COUNT + 1 };

/* What a handler interrupted. The clock goes back to it afterwards. */
struct interruption {
    bool was_collecting;
    uint32_t hint;
    uint64_t clock[CLOCK_CELLS];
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
    uint64_t *spare_plane;   /* takes the counts that nobody wants */
    union nesting *nestings; /* by the number of the function */
    struct arc **buckets;
    size_t bucket_count, arc_count;
    struct map activities, contexts, jumps, lines;
    struct arc *root;
    char *room, *room_end; /* for arcs */
};

struct recorder {
    /* Translated code uses these. */
    uint64_t *counters;
    uint32_t hint;   /* of the call or jump under way: the slot that holds the latest arc of its site */
    uint32_t target; /* and the number of its function */
    struct open_call *top, *last;
    union nesting *nestings;
    uint64_t *spare_plane;
    const uint64_t *now; /* `clock`, or `frozen` while paused */
    bool is_paused;      /* it is not collecting */
    uint64_t clock[CLOCK_CELLS];

    struct open_call *first; /* the root; there is room up to `last` */
    struct arc **buckets;
    size_t bucket_mask;
    uint64_t frozen[CLOCK_CELLS];
    ARRAY(struct interruption) interruptions;
    ARRAY(guest_addr) frames; /* of interpreted functions, by the index of the line's open call */
    struct ledger *ledger;
    /* What must wait until the thread is outside the cache. */
    ARRAY(struct due {
        enum action action;
        struct function *function;
    })
    due;
};

extern PER_THREAD struct recorder recorder;
/* Whether any thread has paused, or may. Changes only as `instrumenting` does. */
extern bool may_pause;
/* A function's first context counts here, whatever its thread. Until there is a second, its code has the
 * counters' addresses built in, and that of a skipped function counts nothing until there is a first. The
 * first thread's ledger zeroes this plane. */
extern uint64_t *first_plane;
/* Set for good once threads cannot share it: they have no contexts, or must be zeroed apart. */
extern bool threads_count_apart;

static inline bool has_fixed_plane(const struct function *function)
{
    return !may_pause && !threads_count_apart && !function->changes_planes;
}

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

/* --- light_calls.c: for translated code, which has set `hint` and `target` for the first two --- */

LIGHT void record_call(void);
LIGHT void record_jump(void);
LIGHT void record_return(void);

/* --- Shared by both --- */

LIGHT_INLINE uint32_t nesting_offset(uint32_t function)
{
    return function * sizeof(union nesting);
}

/* The number of the function that it calls, or 0 if it leads to a root or a line. */
LIGHT_INLINE uint32_t arc_function(const struct arc *arc)
{
    return arc->before.offset / sizeof(union nesting);
}

LIGHT_INLINE size_t open_call_bytes(void)
{
    return sizeof(struct open_call) + events.count * sizeof(uint64_t);
}

LIGHT_INLINE struct open_call *call_at(const struct open_call *call, ptrdiff_t steps)
{
    return (struct open_call *)((char *)call + steps * (ptrdiff_t)open_call_bytes());
}

LIGHT_INLINE uint64_t clock_reading(const uint64_t *clock, unsigned column)
{
    return clock[column] + (column ? 0 : clock[events.count]);
}

LIGHT_INLINE size_t arc_hash(const struct context *caller, uint32_t site, uint32_t function)
{
    return ((uintptr_t)caller + site + ((uint64_t)function << 20)) * 0x9e3779b97f4a7c15U >> 36;
}

/* The slot of the hint for a computed call or jump, whose site may have many targets. */
LIGHT_INLINE uint32_t shared_hint(uint32_t hint, uint32_t function)
{
    return (hint + function * 5) % SHARED_HINTS;
}

LIGHT_INLINE struct context *current_context(void)
{
    return recorder.top->arc->callee;
}

/* Lets the code of the call count. */
LIGHT_INLINE void make_top(struct open_call *call)
{
    recorder.top = call;
    recorder.counters = recorder.is_paused ? recorder.spare_plane : call->arc->counters;
}

LIGHT_INLINE void push_call(struct open_call *call, struct arc *arc, uintptr_t depth)
{
    *call = (struct open_call){depth, arc};
    make_top(call);
    for (unsigned i = 0; i < events.count; i++)
        call->start[i] = clock_reading(recorder.now, i);
    recorder.nestings[arc_function(arc)] = arc->after;
    arc->calls += !recorder.is_paused;
}

/* A chain of jumps is cut here, since it may be a loop. */
enum { MAX_JUMP_CHAIN = 8 };
/* Set in `target` for a jump to the middle of a function, which may be a way back to an open call. */
enum { INTO_MIDDLE = 1 << 30 };
