/* Interned stack traces. Equal traces have equal ids, and last for the whole run. Any thread may call. */
#pragma once

#include "symbols/symbols.h"

enum { MAX_TRACES = 1 << 30 };
typedef uint32_t trace_id; /* never 0; below MAX_TRACES */

/* The calling thread's stack, at most --num-callers deep, with `pc` as the innermost frame. It costs a
 * multiplication for each frame and one hash probe. Frames are folded by the roles of their code. */
trace_id trace_here(guest_addr pc);

/* The same for a thread that is stopped. */
struct vcpu;
trace_id trace_of(struct vcpu *stopped, guest_addr pc);

/* At the entry of a function: the calling thread's stack from the call outwards. */
trace_id trace_of_caller(void);

trace_id trace_of_one_frame(guest_addr pc);

struct stack_frame {
    unsigned number; /* 0 for the innermost */
    guest_addr pc;
    guest_addr end; /* the stack pointer before the call that made it */
};

/* The frame that holds the address, in a thread's stack. For a thread that is running it is a guess. */
bool trace_frame_holding(const struct vcpu *thread, guest_addr address, struct stack_frame *found);

/* The frames, innermost first. A caller's frame is the last byte of its call instruction. */
const code_ref *trace_frames(trace_id trace, size_t *count);

/* One stack's walk, at a frame of ROLE_INTERPRETER code. */
struct interpreter_walk {
    const struct vcpu *thread;
    guest_addr pc;
    guest_addr start, end; /* the native frame, on the stack */
    uint64_t cursor[2];    /* the runtime's own, kept from one frame to the next; 0 at the first */
    code_ref *frames;      /* to be filled, innermost first, with the help of place_ref */
    size_t count, room;    /* `count` is 0 at the call */
};

/* Gives the frames that stand for the native one, perhaps none; or returns false to keep it. It may be called
 * in a replacement, so it runs no guest code and takes no lock below RANK_SYMBOLS. */
typedef bool frame_interpreter(struct interpreter_walk *walk);
/* A hash of all that the above would read, in a walk whose first call has this `room`. It is taken for every
 * stack that has interpreted frames, and must be quick. */
typedef uint64_t frame_fingerprinter(const struct vcpu *thread, size_t room);
/* Set before any code has that role. */
extern frame_interpreter *traces_interpreter;
extern frame_fingerprinter *traces_fingerprinter; /* if NULL, such stacks are walked every time */

/* Call after symbols_unload has retired an object, and when the cache is emptied. */
void traces_note_unload(void);
