/* Spans, and the quarantine that freed blocks pass through.
 *
 * A span is a run of the arena cut into equal slots, or holding one large block. A slot is a red zone, the
 * block and another red zone. All of a span but its live blocks is inaccessible. A thread claims every free
 * slot of a span at once and uses them in address order, with no lock. Any thread may call.
 *
 * A tight slot is a block and one short red zone. Those serve the small objects of a runtime, which come in
 * millions. They wait in a part of the quarantine of their own, so as not to flush the program's blocks. */
#pragma once

#include "tools/heap/arena.h"
#include "tools/heap/block.h"

enum {
    GRAIN = 16, /* of slot sizes and red zones */
    LEAST_SLOT = 3 * GRAIN,
    LEAST_TIGHT_SLOT = 2 * GRAIN,
    TIGHT_RED_ZONE = 8,
    /* Classes are round sizes plus this, the usual gap between blocks. Programs like round sizes, and slots
     * of a power of two would all start in the same cache sets. */
    USUAL_GAP = 4 * GRAIN,
    LARGEST_SLOT = (128 << 10) + USUAL_GAP,
    TIGHT_CLASSES = 75, /* plus the grains in a slot */
    CLASS_COUNT = TIGHT_CLASSES + 34,
    LARGE_CLASS = 0,
    BITMAP_WORDS = (UNIT_BYTES / LEAST_TIGHT_SLOT + 63) / 64,
    RECIPROCAL_SHIFT = 40,
    BATCH_SLOTS = 510,
};

struct span {
    guest_addr start;
    uint64_t reciprocal; /* of slot_bytes; 0 in a large span */
    size_t slot_bytes, bytes;
    uint32_t lead; /* from a slot to its block, before any alignment */
    uint16_t slot_count, free_count;
    uint8_t size_class;
    bool is_claimed, is_listed;
    struct span *previous, *next;
    uint64_t free[BITMAP_WORDS];    /* under the lock */
    uint64_t claimed[BITMAP_WORDS]; /* the claiming thread's own */
    struct block blocks[];          /* one for each slot, and an unused one for the span's tail */
};

/* Freed slots on their way into the quarantine, each made by batch_entry. All are tight, or none. */
struct batch {
    struct batch *next;
    uint32_t count, volume;
    uint64_t entries[BATCH_SLOTS];
};

static inline uint64_t batch_entry(const struct span *span, size_t slot)
{
    return (uint64_t)span << 16 | slot;
}

extern struct span **span_of_unit;

/* NULL outside every span. Records are never freed, so a race gives a stale answer and nothing worse. */
static inline struct span *span_at(guest_addr address)
{
    return unit_of(address) < ARENA_UNITS ? span_of_unit[unit_of(address)] : NULL;
}

static inline size_t slot_at(const struct span *span, guest_addr address)
{
    return (address - span->start) * span->reciprocal >> RECIPROCAL_SHIFT;
}

static inline bool span_is_tight(const struct span *span)
{
    return span->size_class >= TIGHT_CLASSES;
}

/* For a block of at most 512 bytes. */
static inline unsigned tight_class_for(size_t size)
{
    return TIGHT_CLASSES + MAX(size + TIGHT_RED_ZONE + GRAIN - 1, LEAST_TIGHT_SLOT) / GRAIN;
}

void spans_init(size_t red_zone, dense_hook *grew);

extern uint8_t class_of_slot_grains[LARGEST_SLOT / GRAIN + 1];

/* The smallest class whose slots hold this many bytes, which is at most LARGEST_SLOT. */
static inline unsigned class_for_slot(size_t bytes)
{
    return class_of_slot_grains[(bytes + GRAIN - 1) / GRAIN];
}

/* Gives `finished` back, with any slots still in its `claimed`, and claims a span of the class. `finished`
 * may be NULL. Returns NULL if memory is exhausted. */
struct span *span_claim(unsigned size_class, struct span *finished);
void span_unclaim(struct span *span);

/* An offset for a large block. Arrays that are walked together should not fall into the same cache sets. */
size_t next_colour(void);
/* A span for one block; `bytes` is whole units. NULL if memory is exhausted. */
struct span *span_for_large(enum zone zone, size_t bytes);

/* Puts the batch, which may be NULL, into the quarantine and returns an empty one. */
struct batch *quarantine_exchange(struct batch *full);
/* The same for a thread that needs no other. */
void quarantine_batch(struct batch *last);
void quarantine_large(struct span *span);

/* Visits the spans by rising address. Other threads must be stopped. */
void spans_for_each(void (*visit)(struct span *, void *), void *context);
