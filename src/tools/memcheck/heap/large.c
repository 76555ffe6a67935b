#include "tools/memcheck/heap/large.h"

#include <stdatomic.h>
#include <string.h>

#include "base/options.h"
#include "linux/mappings.h"
#include "tools/memcheck/paint.h"

enum {
    /* Below this, mapping a block's shadow takes longer than writing it. */
    MEDIUM_BELOW = 256 << 10,
    /* A sparse block costs page faults, but no shadow where it is untouched and nothing once it is freed. So
     * one of this size is dense only if its stack keeps making and filling them. */
    SPARSE_FROM = 1 << 20,
    DENSE_BELOW = 64 << 20,
    RETURNED_FROM = 16 << 20,
    /* These bound the memory spent on blocks that turn out to be untouched. */
    MEDIUM_BUDGET = 384 << 20,
    DENSE_BUDGET = 192 << 20,
    TRUSTED_BUDGET = 1 << 30,
    PROBE_COUNT = 8,
    SITE_COUNT = 256,
};

/* What became of the last blocks that a stack allocated and that were freed. It rises with each touched one.
 */
enum history { UNKNOWN, UNTOUCHED, TOUCHED, OFTEN_TOUCHED = 15 };
enum { HISTORY_BITS = 4 };

static _Atomic size_t dense_bytes;
static _Atomic uint64_t sites[SITE_COUNT]; /* a stack, above an enum history */

static enum history history_of(trace_id stack)
{
    uint64_t site = sites[stack % SITE_COUNT];
    return site >> HISTORY_BITS == stack ? site % (1 << HISTORY_BITS) : UNKNOWN;
}

enum zone large_choose_zone(size_t room, trace_id stack)
{
    enum history history = history_of(stack);
    bool prefers_dense = room < SPARSE_FROM || history == OFTEN_TOUCHED || options.free_fill >= 0;
    bool is_dense;
    if (room < MEDIUM_BELOW)
        is_dense = arena_bytes_taken(ZONE_DENSE) < MEDIUM_BUDGET || history != UNKNOWN;
    else
        is_dense = prefers_dense && history != UNTOUCHED && room < DENSE_BELOW &&
                   dense_bytes + room < (history == UNKNOWN ? DENSE_BUDGET : TRUSTED_BUDGET);
    return is_dense ? ZONE_DENSE : ZONE_SPARSE;
}

/* Samples the block, which is below DENSE_BELOW. */
static bool is_touched(guest_addr start, size_t size)
{
    enum { SAMPLE_BYTES = 256 };
    unsigned char resident[DENSE_BELOW / PAGE_BYTES];
    guest_addr first = align_down(start, PAGE_BYTES);
    if (start >= DENSE_ARENA_END && mincore(guest_pointer(first), size, resident) != 0)
        return false;
    for (size_t probe = 1; probe < PROBE_COUNT; probe += 2) {
        guest_addr address = start + size / PROBE_COUNT * probe;
        if (start >= DENSE_ARENA_END
                ? resident[(address - first) / PAGE_BYTES] & 1
                : first_other_byte(shadow_of(address), SAMPLE_BYTES, SHADOW_UNDEFINED) < SAMPLE_BYTES)
            return true;
    }
    return false;
}

static void learn_from(struct placed_block placed)
{
    size_t size = placed.block->size;
    if (size < LEAST_SPARSE || size >= DENSE_BELOW)
        return;
    trace_id stack = placed.block->allocated_at;
    unsigned touched_again = MIN(MAX(history_of(stack), UNTOUCHED) + 1, OFTEN_TOUCHED);
    sites[stack % SITE_COUNT] =
        (uint64_t)stack << HISTORY_BITS | (is_touched(placed.start, size) ? touched_again : UNTOUCHED);
}

/* The whole span is painted like the block, so that the mappings of neighbours merge. Each page of red zone
 * then costs memory, so they grow with the block. */
static void paint_sparse(const struct span *span, guest_addr start, size_t size, bool is_defined,
                         trace_id stack)
{
    if (is_defined)
        shadow_set_defined(span->start, span->bytes);
    else
        shadow_set_undefined(span->start, span->bytes, make_origin(stack, ORIGIN_HEAP));
    size_t red_zone = MAX(size / 256, PAGE_BYTES) - PAGE_BYTES / 2; /* and the rest of that page */
    guest_addr low = MAX(align_down(start - red_zone, PAGE_BYTES), span->start), end = start + size;
    guest_addr high = MIN(align_up(end + red_zone, PAGE_BYTES), span->start + span->bytes);
    memset(shadow_of(low), SHADOW_ESCAPE, start - low);
    memset(shadow_of(end), SHADOW_ESCAPE, high - end);
}

struct placed_block large_take(enum zone zone, size_t room, size_t size, size_t alignment, bool is_defined,
                               trace_id stack)
{
    size_t colour = zone == ZONE_DENSE ? next_colour() : 0;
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
        /* Natively such a block is unmapped, so a program need not undo its mprotect. The memory of a very
         * large one makes up for that of its shadow. */
        if (size >= RETURNED_FROM ||
            mapped_length(span->start, span->bytes, PROT_READ | PROT_WRITE) < span->bytes)
            arena_refresh(span->start, span->bytes);
        shadow_set_no_access(placed.start, size);
        if (options.free_fill >= 0)
            memset(guest_pointer(placed.start), (int)options.free_fill, size);
    }
    quarantine_large(span);
}
