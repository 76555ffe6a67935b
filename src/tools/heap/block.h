/* The record of a block, whether the heap's or a custom allocator's. It is out of the guest's reach. */
#pragma once

#include "translate/traces.h"

enum block_state { BLOCK_UNUSED, BLOCK_LIVE, BLOCK_FREED };
enum family { FAMILY_MALLOC, FAMILY_NEW, FAMILY_NEW_ARRAY, FAMILY_CUSTOM };

struct block {
    trace_id allocated_at; /* 0 where --keep-stacktraces says so */
    union {
        trace_id freed_at;       /* likewise */
        uint32_t indirect_bytes; /* of a live block: the leak search's; 0 outside one */
    };
    union {
        struct {
            uint64_t state : 2;     /* enum block_state */
            uint64_t family : 2;    /* enum family */
            uint64_t alignment : 6; /* what was asked for, as 1 + its logarithm; 0 if nothing was */
            uint64_t mark : 6;      /* the leak search's; 0 outside one */
            uint64_t size : 48;
        };
        uint64_t packed;
    };
};

/* `packed` for a live block of the default alignment. Field by field, gcc would stall on its own stores. */
static inline uint64_t pack_live_block(enum family family, size_t size)
{
    return BLOCK_LIVE | family << 2 | size << 16;
}

struct heap_request {
    size_t size;
    size_t alignment; /* a power of two, or 0 */
    enum family family;
    bool zeroed;
    trace_id stack;
};

/* `block` is NULL for none. */
struct placed_block {
    guest_addr start;
    struct block *block;
};

typedef void block_visitor(struct placed_block placed, void *context);

struct block_walk {
    block_visitor *visit;
    void *context;
};

/* 0 inside the block, and 1 for a byte next to it. */
static inline size_t block_distance(guest_addr start, const struct block *block, guest_addr address)
{
    guest_addr end = start + block->size;
    return address < start ? start - address : address < end ? 0 : address - end + 1;
}

static inline size_t block_alignment(const struct block *block)
{
    return (1UL << block->alignment) >> 1;
}
