/* Call stacks: the calls that are open on each guest stack. Translated code pushes and pops the frames of the
 * stack that a thread runs on; this module mends them when the guest does anything else. Private to the
 * translator. */
#pragma once

#include "translate/traces.h"
#include "translate/translate.h"

struct call_frame {
    const uint8_t *landing; /* tells the return address too */
    guest_addr sp;          /* where that address is, with FRAME_HAS_NOTE */
};

/* A call clears the bit, and so discards the note of the frame's previous user without a store of its own. */
enum { FRAME_HAS_NOTE = 1 };

/* A frame's note: the trace of it and its callers, or 0, and whether it stands for code that a signal
 * interrupted. */
#define NOTE_INTERRUPTED (1U << 31)

struct call_stack {
    struct call_frame *frames; /* the first is no call: it holds the highest sp seen on this stack */
    uint32_t *notes;
    struct vcpu *owner;
    struct call_stack *next, *previous;
};

static inline guest_addr frame_sp(const struct call_frame *frame)
{
    return frame->sp & ~(guest_addr)FRAME_HAS_NOTE;
}

static inline uint32_t frame_note(const struct call_stack *calls, const struct call_frame *frame)
{
    return frame->sp & FRAME_HAS_NOTE ? calls->notes[frame - calls->frames] : 0;
}

static inline void set_frame_note(struct call_stack *calls, struct call_frame *frame, uint32_t note)
{
    calls->notes[frame - calls->frames] = note;
    frame->sp |= FRAME_HAS_NOTE;
}

/* Whether the frame was left without a return, given the sp of the next one in or of the thread. */
static inline bool frame_is_stale(const struct call_frame *frame, guest_addr inner_sp)
{
    return frame_sp(frame) < inner_sp;
}

void calls_start(void);
void calls_end(void);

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
