#include "tools/memcheck/heap/large.h"

#include <stdatomic.h>
#include <string.h>

#include "base/options.h"
#include "linux/mappings.h"
#include "tools/memcheck/paint.h"

enum {
    ALWAYS_DENSE_BELOW = 256 << 10,
    DENSE_ZEROED_BELOW = 1 << 20, /* a sparse zeroed block needs no painting at all */
    DENSE_BELOW = 64 << 20,
    DENSE_BUDGET = 192 << 20, /* bounds the shadow spent on blocks that turn out to be untouched */
    ASK_KERNEL_FROM = 1 << 30,
    COLOUR_COUNT = 8,
    COLOUR_BYTES = 17 * 64,
    PROBE_COUNT = 8,
    SITE_COUNT = 256,
};

static _Atomic size_t dense_bytes;
static _Atomic unsigned next_colour;
/* The stacks whose last large block was freed mostly untouched. */
static _Atomic trace_id sparse_sites[SITE_COUNT];

static enum zone choose_zone(size_t size, size_t room, bool is_defined, trace_id stack)
{
    if (room < ALWAYS_DENSE_BELOW)
        return ZONE_DENSE;
    bool is_dense = room < (is_defined ? DENSE_ZEROED_BELOW : DENSE_BELOW) &&
                    dense_bytes + size < DENSE_BUDGET && sparse_sites[stack % SITE_COUNT] != stack;
    return is_dense ? ZONE_DENSE : ZONE_SPARSE;
}

static void learn_from(struct placed_block placed)
{
    size_t size = placed.block->size, untouched = 0;
    if (size < ALWAYS_DENSE_BELOW || size >= DENSE_BELOW)
        return;
    for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
        guest_addr at = placed.start + size / PROBE_COUNT * probe;
        untouched += first_other_byte(shadow_of(at), 256, SHADOW_UNDEFINED) == 256;
    }
    trace_id site = placed.block->allocated_at;
    sparse_sites[site % SITE_COUNT] = untouched >= PROBE_COUNT - 1 ? site : 0;
}

/* The arena reserves no swap, so the kernel's overcommit policy has to be asked. */
static bool kernel_would_give(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

/* The whole span is painted like the block, so that the mappings of neighbours merge. Each page of red zone
 * then costs memory, so they grow with the block. */
static void paint_sparse(const struct span *span, guest_addr start, size_t size, bool is_defined,
                         trace_id stack)
{
    if (is_defined)
        shadow_set_defined(span->start, span->bytes);
    else
        shadow_set_undefined(span->start, span->bytes, stack << 2 | ORIGIN_HEAP);
    size_t red_zone = MAX(size / 256, PAGE_BYTES), before = MIN(start - span->start, red_zone);
    shadow_set_no_access(start - before, before);
    shadow_set_no_access(start + size, MIN(span->start + span->bytes - start - size, red_zone));
}

struct placed_block large_take(size_t room, size_t size, size_t alignment, bool is_defined, trace_id stack)
{
    if (room >= ASK_KERNEL_FROM && !kernel_would_give(room))
        return (struct placed_block){0};
    enum zone zone = choose_zone(size, room, is_defined, stack);
    /* Arrays that are walked together should not fall into the same cache sets. */
    size_t colour = zone == ZONE_DENSE ? (size_t)(next_colour++ % COLOUR_COUNT) * COLOUR_BYTES : 0;
    size_t line = 64; /* blocks start on a cache line */
    struct span *span = span_for_large(zone, align_up(room + colour + line, UNIT_BYTES));
    if (!span)
        return (struct placed_block){0};
    span->lead = align_up(span->lead, line) + colour;
    guest_addr start = align_up(span->start + span->lead, alignment);
    if (zone == ZONE_DENSE)
        dense_bytes += size;
    else
        paint_sparse(span, start, size, is_defined, stack);
    return (struct placed_block){start, span->blocks};
}

void large_free(struct span *span, struct placed_block placed)
{
    size_t size = placed.block->size;
    learn_from(placed);
    if (span->start >= DENSE_ARENA_END) {
        shadow_set_no_access(span->start, span->bytes);
        arena_refresh(span->start, span->bytes);
    } else {
        dense_bytes -= size;
        shadow_set_no_access(placed.start, size);
        /* Natively such a block is unmapped, so a program need not undo its mprotect. */
        if (mapped_length(span->start, span->bytes, PROT_READ | PROT_WRITE) < span->bytes)
            arena_refresh(span->start, span->bytes);
        if (options.free_fill >= 0)
            memset(guest_pointer(placed.start), (int)options.free_fill, size);
    }
    quarantine_large(span);
}
