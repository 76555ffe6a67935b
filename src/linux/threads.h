/* The guest's threads. Each runs on an engine thread of its own, in parallel with the others. */
#pragma once

#include <sys/types.h>

#include "translate/translate.h"

/* An inaccessible mapping of up to this size, just below a stack, is its guard. */
enum { LARGEST_GUARD = 64 << 10 };

struct thread {
    unsigned id; /* for reports: 1 for the first, then the lowest that is free */
    pid_t tid;
    /* It is a process of its own that shares the engine's memory: the child of a vfork or the like. */
    bool is_sharer;
    struct vcpu *vcpu;
    void *tool_state;
    guest_addr alternate_stack;  /* from sigaltstack */
    size_t alternate_stack_size; /* 0 if it has none */
};

/* NULL before the guest starts. */
extern PER_THREAD struct thread *current_thread;

/* Returns once every other thread is at an instruction boundary or inside a system call, with its vcpu.cpu
 * exact and no lock held. They stay so until threads_resume, and notice nothing. Pairs may nest. Call these
 * from a hook, with no lock held. */
void threads_stop(void);
/* Fails if another thread is stopping them. The caller is thus never stopped itself, and the cache stays. */
bool threads_try_stop(void);
void threads_resume(void);
/* Whether the caller has stopped the others. */
bool threads_are_stopped(void);

/* Visits the live threads, the caller's among them, by rising id. `visit` runs under a lock of RANK_LEAF
 * unless the caller has stopped the threads. */
void threads_for_each(void (*visit)(struct thread *, void *), void *context);

/* How many threads there are, sharers included. Takes no lock. */
size_t threads_count(void);

/* The id of the thread that was born on a stack that holds `address`, or 0. Takes a lock of RANK_LEAF. */
unsigned thread_with_stack_at(guest_addr address);

/* Runs a guest function on the calling thread, under the tool, and then restores the registers. Call it from
 * the hooks `exiting` and `client_request` only. False if it faulted or, at exit, would have waited for ever.
 * At exit the function can release memory but has no effect outside the process. */
bool guest_call(guest_addr function, const uint64_t arguments[4], uint64_t *result);
/* The same between any two instructions, as in a watcher: the registers keep their shadows, and lie on the
 * guest's stack meanwhile, where a collector finds them. */
bool guest_call_anywhere(guest_addr function, const uint64_t arguments[4], uint64_t *result);
