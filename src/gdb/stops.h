/* Stopping every thread for the debugger, and letting each go on as it says. Private to this folder.
 *
 * The thread that has something to report becomes the *conductor*. The others *park*, between instructions
 * and out of any system call, so that all their registers can be read and written. */
#pragma once

#include <stdatomic.h>

#include "linux/threads.h"

enum action { ACTION_CONTINUE, ACTION_STEP, ACTION_STAY };

/* Other threads may touch it only while they conduct. */
struct debugged_thread {
    _Alignas(16) uint8_t x87[512]; /* an FXSAVE image, while it is held */
    bool x87_is_edited;
    atomic_bool is_parked;
    _Atomic enum action action;
    enum action last_action; /* before this stop */
    bool has_stepped;
    bool holds_signal; /* it has stopped on its way to take one */
    int signal;        /* to take as it goes on */
    struct excursion *excursion;
};

extern PER_THREAD struct debugged_thread debugged;
struct debugged_thread *debugged_of(const struct thread *thread);

/* Visits the threads that the debugger knows of. The others must be stopped. */
void debugged_for_each(void (*visit)(struct thread *, void *), void *context);

struct stop {
    int signal;
    const char *reason; /* for the stop reply, such as "swbreak:"; NULL for none */
    guest_addr watched; /* follows the reason of a watchpoint */
    /* What to tell a user who has yet to attach. NULL: do not wait for one. */
    const char *announcement;
    bool is_repeatable; /* it is dropped if another thread stops first */
};

/* server.c: runs on the conductor, with every thread held and staying. Sets their actions. */
void conduct(const struct stop *stop);
/* server.c: runs on a parked thread that a signal has woken. Returns a stop for it to report, or NULL. */
const struct stop *woken_while_parked(void);

/* Reports `stop` unless it is NULL, and returns once the debugger lets the calling thread go on. */
void stops_hold(const struct stop *stop);
/* The same from the middle of the engine's work. If the debugger sends the thread elsewhere, as for a call,
 * it returns once the thread has been brought back. */
void stops_hold_in_place(const struct stop *stop);

bool stops_must_hold(void);
bool stops_have_conductor(void);
/* Interrupts the conductor's wait, if there is one. */
void stops_wake_conductor(void);
/* Returns vcpu.interrupted to 0 for a wait. It is set again, if need be, when the thread goes on. */
void stops_clear_interrupt(void);
/* In the child of a fork. */
void stops_forked(void);
