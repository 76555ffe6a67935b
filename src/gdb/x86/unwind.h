/* Unwind information for code that has none, read from its instructions. The other threads must be stopped.
 *
 * A *frame size* is the distance from rsp up to the end of the frame's return address. */
#pragma once

#include "base/layout.h"
#include "base/map.h"
#include "base/text.h"

/* Starts a .debug_frame section. */
void unwind_add_header(struct text *out);
/* `frame_sizes`, by the address of any byte of an instruction, overrule what the code seems to say. */
void unwind_add_function(struct text *out, guest_addr start, size_t size, const struct map *frame_sizes);

/* Whether the instructions of the function at `start` give another frame size at `pc`. */
bool unwind_disagrees(guest_addr start, guest_addr pc, size_t frame_size);

/* The rules for [from, to), in words. */
void unwind_explain(struct text *out, guest_addr start, guest_addr from, guest_addr to);
