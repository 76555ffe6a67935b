/* Turns a recorded trace into the frames that a report shows. Frames are innermost first, with inlined calls.
 * The caller frees `items`. */
#pragma once

#include "base/util.h"
#include "translate/traces.h"

#define BELOW_MAIN "(below main)"

/* Ends at main, or at the first start-up function, which is renamed; unless --show-below-main. */
frame_list stack_shown(const code_ref *refs, size_t count);
frame_list stack_shown_of(trace_id trace);
/* Every frame, under its own name. */
frame_list stack_whole(trace_id trace);

/* Whether the function is one of the C library's that lead to main. */
bool is_below_main(const struct frame *frame);
/* Whether stack_shown goes no further. */
bool ends_shown_stack(const struct frame *frame);
