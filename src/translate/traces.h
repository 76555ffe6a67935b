/* Interned stack traces. Equal traces have equal ids, and last for the whole run. Any thread may call. */
#pragma once

#include "symbols/symbols.h"

typedef uint32_t trace_id; /* never 0; below 2^30 */

/* The calling thread's stack, at most --num-callers deep, with `pc` as the innermost frame. It costs about
 * one hash probe for each frame entered since the last call. */
trace_id trace_here(guest_addr pc);

/* The same for a thread that is stopped. */
struct vcpu;
trace_id trace_of(struct vcpu *stopped, guest_addr pc);

trace_id trace_of_one_frame(guest_addr pc);

/* The frames, innermost first. A caller's frame is the last byte of its call instruction. */
const code_ref *trace_frames(trace_id trace, size_t *count);

/* Call after symbols_unload has retired an object. */
void traces_note_unload(void);
