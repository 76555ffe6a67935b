/* The managed objects: where each one lies, its type and the stack that made it, followed across moves. Mono
 * tells of no deaths, so this works them out for heap_listener. Any thread may call. */
#pragma once

#include "runtimes/collections.h"

/* What objects have in common. Kinds are numbered from 1. */
struct object_kind {
    const char *type;
    trace_id allocated_at;
};

struct object_entry {
    uint32_t size;
    uint32_t kind : 28;  /* 0: no object starts here */
    uint32_t is_odd : 1; /* its address is an odd number of words */
    /* It did not move in a minor collection, so it is dead or pinned. It counts as dead until it is seen. */
    uint32_t is_dormant : 1;
    uint32_t has_survived : 1, is_reached : 1;
};

void objects_note_allocation(const struct managed_object *object);
void objects_note_move(guest_addr from, guest_addr to);

/* Services for the agent. */
replacement object_survived, next_known_object, objects_collected;

/* With the other threads stopped. NULL if no object is known to have started there. It may have died since.
 */
struct object_entry *object_entry_at(guest_addr address);
const struct object_kind *object_kind_of(const struct object_entry *entry);
