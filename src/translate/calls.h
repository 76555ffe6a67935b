/* Call stacks: the calls that are open on each guest stack. Translated code pushes and pops the frames of the
 * stack that a thread runs on; this module mends them when the guest does anything else. Private to the
 * translator. */
#pragma once

#include "translate/traces.h"
#include "translate/translate.h"

struct call_frame {
    const uint8_t
        *landing;  /* tells the return address too; an inert one stands for code that a signal interrupted */
    guest_addr sp; /* where the return address is */
};

struct call_stack {
    struct call_frame
        *frames; /* the first is no call, and is inert: it holds the highest sp seen on this stack */
    struct vcpu *owner;
    struct call_stack *next, *previous;
};

void calls_start(void);
void calls_end(void);

/* Removes the frames that were left without a return, from among so many of the innermost that were not. */
void calls_drop_stale(guest_addr sp, size_t live_frames);

/* A call that the dispatcher made for the guest, whose return address is at rsp. */
void calls_push(guest_addr return_address);
/* A return that the top frame did not foresee has just been made. */
void calls_returned(void);
/* rsp was `previous_sp`, and was loaded with a value outside the current frame. */
void calls_stack_moved(guest_addr previous_sp);

/* For the signal handler: if the address is this thread's guard page, drops frames and returns true. */
bool calls_make_room(const void *fault_address);

/* Gives every frame of every thread a landing that outlasts `reset`, which empties the cache. */
void calls_outlast(void (*reset)(void));
