/* Finds out which live blocks the guest can still reach. Other threads must be stopped.
 *
 * The roots are the general registers of every thread, and all readable memory outside blocks. Only a
 * defined, aligned word counts as a pointer. A block that a custom allocator has cut up is no block but a
 * root. */
#pragma once

#include "base/options.h"
#include "tools/heap/block.h"

struct verdict {
    guest_addr start;
    trace_id stack;
    size_t size;
    enum leak_kind kind;
    enum leak_heuristic heuristic; /* that made it reachable, or HEURISTIC_COUNT */
    size_t indirect_bytes;         /* of the blocks that are lost with it */
};

struct mapping;
bool may_hold_pointers(const struct mapping *mapping);

/* Gives a verdict on each block, and returns how many there were. */
size_t leak_search(void (*give)(const struct verdict *));
