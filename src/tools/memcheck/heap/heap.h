/* The checking allocator. It keeps blocks, their records and their shadow, and reports nothing.
 *
 * The inline functions are the whole of a common malloc and free: no lock, no atomic and no call. */
#pragma once

#include <emmintrin.h>

#include "base/options.h"
#include "tools/heap/functions.h"
#include "tools/heap/spans.h"
#include "tools/memcheck/shadow.h"

enum { QUICK_SIZE_LIMIT = 512, PAINT_STEP = 2 * GRAIN };

/* Where a thread takes its next slot of one class. */
struct cursor {
    uint64_t slots;       /* a bit for each free one among 64 */
    guest_addr first;     /* the block of the first of those */
    struct block *blocks; /* and its record */
    uint32_t slot_bytes, word;
};

struct heap_totals {
    uint64_t allocations, frees, bytes_allocated, bytes_freed;
};

struct heap_thread {
    struct heap_totals totals;
    struct batch *batches[2]; /* the second is for tight slots */
    uint32_t batch_volume_limit;
    struct cursor cursors[CLASS_COUNT];
    struct span *spans[CLASS_COUNT];
    uint8_t loans[CLASS_COUNT]; /* slots taken singly, before it claimed a span */
    struct heap_thread *previous, *next;
};

extern PER_THREAD struct heap_thread heap_thread;

extern struct heap_settings {
    /* The inline functions serve sizes below this. 0 if an option needs more than they do. */
    size_t quick_sizes_end, tight_sizes_end;
    size_t alignment, red_zone;
    uint8_t class_of_grains[QUICK_SIZE_LIMIT / GRAIN + 1];
    /* PAINT_STEP bytes for a block's inside, and as many for what follows it. */
    uint8_t edge[2 * PAINT_STEP];
} heap_settings;

extern const struct allocator_function checking_functions[];

void heap_init(void);
void heap_thread_start(void);
/* For the calling thread, or for one that a fork left behind. */
void heap_thread_end(struct heap_thread *thread);

/* Returns 0 if there is no memory for it. */
guest_addr heap_allocate(const struct heap_request *request);
/* The block must be live. */
void heap_free(struct placed_block placed, trace_id stack);
/* Copies bytes, and their state, from the start of one block to the start of a new one. */
void heap_copy(guest_addr to, guest_addr from, size_t length);

/* The sums over all threads, past and present. */
struct heap_totals heap_totals(void);
/* The live or freed block that holds the address, or else the nearest within a few red zones. */
struct placed_block heap_block_near(guest_addr address);
/* Visits the live blocks by rising address. Other threads must be stopped. */
void heap_for_each_block(block_visitor *visit, void *context);

static inline struct placed_block block_in_slot(struct span *span, size_t slot)
{
    struct block *block = &span->blocks[slot];
    guest_addr start = span->start + span->lead + slot * span->slot_bytes;
    return (struct placed_block){align_up(start, MAX(block_alignment(block), heap_settings.alignment)),
                                 block};
}

/* The live block whose slot holds the address. */
static inline struct placed_block heap_live_block_around(guest_addr address)
{
    struct span *span = span_at(address);
    if (span && span->blocks[slot_at(span, address)].state == BLOCK_LIVE)
        return block_in_slot(span, slot_at(span, address));
    return (struct placed_block){0};
}

/* --- The quick paths. --- */

/* Refills the cursor. False if memory is exhausted. */
bool heap_advance_cursor(unsigned size_class);
/* Returns the new one. */
struct batch *heap_exchange_batch(bool is_tight);

/* `placed.block` is NULL if memory is exhausted. */
static inline __attribute__((always_inline)) struct placed_block take_slot(unsigned size_class)
{
    struct cursor *cursor = &heap_thread.cursors[size_class];
    if (UNLIKELY(!cursor->slots) && !heap_advance_cursor(size_class))
        return (struct placed_block){0};
    size_t index = __builtin_ctzl(cursor->slots);
    cursor->slots &= cursor->slots - 1;
    struct placed_block placed = {cursor->first + index * cursor->slot_bytes, cursor->blocks + index};
    /* Memory comes cold out of the quarantine, and the slots that follow are next. */
    guest_addr ahead = placed.start + 4UL * cursor->slot_bytes;
    __builtin_prefetch(guest_pointer(ahead), 1);
    __builtin_prefetch(shadow_of(ahead), 1);
    __builtin_prefetch(placed.block + 8, 1);
    return placed;
}

/* Writes up to PAINT_STEP bytes past `size`, where the red zones are. */
static inline void paint_steps(void *start, size_t size, __m128i pattern)
{
    for (__m128i *to = start; (char *)to < (char *)start + size; to += 2) {
        __asm__("" : "+r"(to)); /* keeps the loop from becoming a call of memset */
        to[0] = to[1] = pattern;
    }
}

/* The same up to GRAIN bytes past it. */
static inline void paint_grains(void *start, size_t size, __m128i pattern)
{
    for (__m128i *to = start; (char *)to < (char *)start + size; to++) {
        __asm__("" : "+r"(to));
        *to = pattern;
    }
}

/* For a size below heap_settings.quick_sizes_end, or tight_sizes_end. Returns 0 if there is no memory. */
static inline __attribute__((always_inline)) guest_addr
heap_allocate_quickly(size_t size, enum family family, bool zeroed, trace_id stack, bool is_tight)
{
    struct placed_block placed = take_slot(
        is_tight ? tight_class_for(size) : heap_settings.class_of_grains[(size + GRAIN - 1) / GRAIN]);
    if (UNLIKELY(!placed.block))
        return 0;
    *placed.block = (struct block){.allocated_at = stack, .packed = pack_live_block(family, size)};
    heap_thread.totals.allocations++;
    heap_thread.totals.bytes_allocated += size;

    const __m128i *edge = (const __m128i *)(heap_settings.edge + PAINT_STEP - size % PAINT_STEP);
    __m128i inside = _mm_set1_epi8(-1), low = _mm_loadu_si128(edge), high = _mm_loadu_si128(edge + 1);
    /* Under --undef-value-errors=no no shadow tells a stale pointer from a new one, so none is left. */
    if (zeroed || UNLIKELY(!options.undef_value_errors)) {
        low = _mm_andnot_si128(_mm_cmpeq_epi8(low, inside), low);
        high = _mm_andnot_si128(_mm_cmpeq_epi8(high, inside), high);
        inside = _mm_setzero_si128();
        paint_steps(guest_pointer(placed.start), align_down(size + GRAIN - 1, PAINT_STEP), inside);
        if (size)
            *(__m128i *)guest_pointer(placed.start + align_down(size - 1, GRAIN)) = inside;
    } else if (UNLIKELY(options.track_origins)) {
        origin_id origin = make_origin(stack, ORIGIN_HEAP);
        for (size_t at = 0; at < size; at += GRAIN)
            *(__m128i *)origin_of(placed.start + at) = _mm_set1_epi32((int)origin);
    }
    paint_steps(shadow_of(placed.start), align_down(size, PAINT_STEP), inside);
    __m128i *last = (__m128i *)shadow_of(placed.start + align_down(size, PAINT_STEP));
    last[0] = low;
    if (!is_tight || size % PAINT_STEP > GRAIN) /* else the slot may end before it */
        last[1] = high;
    return placed.start;
}

/* A tight slot counts for all that it costs, with its shadow and its record. */
static inline __attribute__((always_inline)) void quarantine_slot(const struct span *span, size_t slot,
                                                                  size_t size, bool is_tight)
{
    struct batch *batch = heap_thread.batches[is_tight];
    if (UNLIKELY(!batch))
        batch = heap_exchange_batch(is_tight);
    batch->entries[batch->count++] = batch_entry(span, slot);
    batch->volume += is_tight ? 2 * span->slot_bytes + sizeof(struct block) : MAX(size, GRAIN);
    if (UNLIKELY(batch->count == BATCH_SLOTS || batch->volume > heap_thread.batch_volume_limit))
        heap_exchange_batch(is_tight);
}

/* The record at the slot that holds the address, if heap_free_quickly may be given that address. */
static inline struct block *heap_quick_block(guest_addr address, enum family family)
{
    struct span *span = span_at(address);
    if (UNLIKELY(!span))
        return NULL;
    size_t slot = slot_at(span, address);
    struct block *block = &span->blocks[slot];
    bool is_quick = (uint16_t)block->packed == pack_live_block(family, 0) &&
                    block->size < heap_settings.quick_sizes_end && !shadow_has_escapes &&
                    address == span->start + span->lead + slot * span->slot_bytes;
    return is_quick ? block : NULL;
}

static inline __attribute__((always_inline)) void heap_free_quickly(struct placed_block placed,
                                                                    trace_id stack)
{
    const struct span *span = span_at(placed.start);
    size_t size = placed.block->size;
    placed.block->state = BLOCK_FREED;
    placed.block->freed_at = stack;
    heap_thread.totals.frees++;
    heap_thread.totals.bytes_freed += size;
    if (UNLIKELY(span_is_tight(span))) {
        paint_grains(shadow_of(placed.start), size, _mm_set1_epi8((char)SHADOW_ESCAPE));
        quarantine_slot(span, placed.block - span->blocks, size, true);
    } else {
        paint_steps(shadow_of(placed.start), size, _mm_set1_epi8((char)SHADOW_ESCAPE));
        quarantine_slot(span, placed.block - span->blocks, size, false);
    }
}
