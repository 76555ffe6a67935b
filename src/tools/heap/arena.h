/* The allocator's address space, handed out in runs of whole units. Callers hold the heap's lock.
 *
 * The dense zone sits in huge pages that are kept when freed, and its free runs are inaccessible. The sparse
 * zone is for blocks that may stay mostly untouched: its free runs hold zeroes and no memory, and their
 * shadow is for the caller to paint. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

enum {
    UNIT_SHIFT = 16,
    /* A heap below this stays in small pages, so that a small program stays small. */
    SMALL_HEAP_BYTES = 2 << 20,
};
#define UNIT_BYTES (1UL << UNIT_SHIFT)
#define ARENA_UNITS ((GUEST_END - ARENA_START) >> UNIT_SHIFT)

enum zone { ZONE_DENSE, ZONE_SPARSE, ZONE_COUNT };

static inline size_t unit_of(guest_addr address)
{
    return (address - ARENA_START) >> UNIT_SHIFT;
}

/* Told of each range that is mapped for the dense zone. */
typedef void dense_hook(guest_addr start, size_t bytes);

/* `grew` may be NULL. */
void arena_init(dense_hook *grew);

/* `bytes` is whole units. Returns 0 if the zone is full or the guest's limits forbid it. */
guest_addr arena_take(enum zone which, size_t bytes);
void arena_give_back(guest_addr start, size_t bytes);

/* Makes the run as the kernel would give it afresh: zeroed, readable and writable. Needs no lock. */
void arena_refresh(guest_addr start, size_t bytes);

/* The part of the zone that has ever been used. */
void arena_bounds(enum zone zone, guest_addr *start, guest_addr *end);
/* Needs no lock. */
size_t arena_bytes_taken(enum zone zone);

/* Zeroed memory of the engine's, for records about the arena. It is never freed. */
void *arena_metadata(size_t bytes);
