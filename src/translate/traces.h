/* Interned stack traces. Equal traces have equal ids, and last for the whole run. Any thread may call. */
#pragma once

#include "symbols/symbols.h"

typedef uint32_t trace_id; /* never 0; below 2^30 */

/* The calling thread's stack, at most --num-callers deep, with `pc` as the innermost frame. It costs a
 * multiplication for each frame and one hash probe. */
trace_id trace_here(guest_addr pc);

/* The same for a thread that is stopped. */
struct vcpu;
trace_id trace_of(struct vcpu *stopped, guest_addr pc);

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

/* Call after symbols_unload has retired an object, and when the cache is emptied. */
void traces_note_unload(void);
