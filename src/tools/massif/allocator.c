/* An exact peak needs the events in one order, so the profile's lock guards the allocator too. A block's
 * `allocated_at` is its site. */
#include "tools/massif/allocator.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "tools/massif/profile.h"
#include "tools/xtree.h"

#define MISUSE(report) (void)0
#define FUNCTION_TABLE profiling_functions
#include "tools/heap/family.h"

enum { SHELF_SLOTS = 128, DENSE_ZEROED_BELOW = 256 << 10, DENSE_BELOW = 32 << 20 };

/* The free slots of one class that are at hand, the latest freed on top. */
static struct shelf {
    size_t count;
    struct span *span;
    struct placed_block slots[SHELF_SLOTS];
} shelves[CLASS_COUNT];

static struct batch *surplus; /* slots on their way back to their spans */
static struct map custom_blocks;

void allocator_init(void)
{
    options.freelist_vol = options.freelist_big_blocks = 0;
    spans_init(0, NULL);
    surplus = quarantine_exchange(NULL);
}

/* --- Slots. --- */

static inline struct placed_block slot_of(struct span *span, size_t slot)
{
    return (struct placed_block){span->start + span->lead + slot * span->slot_bytes, &span->blocks[slot]};
}

/* False if memory is exhausted. */
static __attribute__((noinline)) bool restock(struct shelf *shelf)
{
    do {
        for (size_t word = 0; shelf->span && word < BITMAP_WORDS; word++) {
            for (uint64_t *slots = &shelf->span->claimed[word]; *slots;) {
                size_t highest = 63 - __builtin_clzl(*slots);
                *slots ^= 1UL << highest;
                shelf->slots[shelf->count++] = slot_of(shelf->span, 64 * word + highest);
            }
            if (shelf->count)
                return true;
        }
        shelf->span = span_claim(shelf - shelves, shelf->span);
    } while (shelf->span);
    return false;
}

static __attribute__((noinline)) struct placed_block take_span(size_t room, bool zeroed)
{
    enum zone zone = room < (zeroed ? DENSE_ZEROED_BELOW : DENSE_BELOW) ? ZONE_DENSE : ZONE_SPARSE;
    size_t colour = next_colour();
    struct span *span = span_for_large(zone, align_up(room + colour, UNIT_BYTES));
    if (!span)
        return (struct placed_block){0};
    span->lead = colour;
    return slot_of(span, 0);
}

/* Makes a live block with room for `size` bytes, and no site. `block` is NULL if memory is exhausted. */
ALWAYS_INLINE struct placed_block place(size_t size, size_t alignment, bool zeroed)
{
    struct placed_block placed = {0};
    alignment = MAX(alignment, (size_t)options.alignment);
    if (UNLIKELY((size | alignment) >= GUEST_END))
        return placed;
    size_t room = MAX(size, 1) + alignment - GRAIN;
    if (LIKELY(room <= LARGEST_SLOT)) {
        struct shelf *shelf = &shelves[class_for_slot(room)];
        if (LIKELY(shelf->count) || restock(shelf))
            placed = shelf->slots[--shelf->count];
    } else {
        placed = take_span(room, zeroed);
    }
    if (LIKELY(placed.block)) {
        struct block record = {
            .state = BLOCK_LIVE, .alignment = __builtin_ffsl((long)alignment), .size = size};
        placed.block->packed = record.packed;
        placed.start = align_up(placed.start, alignment);
    }
    return placed;
}

static __attribute__((noinline)) void give_back_span(struct span *span)
{
    /* Natively such a block is unmapped, so a program need not undo its mprotect. */
    if (span->start >= DENSE_ARENA_END ||
        mapped_length(span->start, span->bytes, PROT_READ | PROT_WRITE) < span->bytes)
        arena_refresh(span->start, span->bytes);
    quarantine_large(span);
}

ALWAYS_INLINE void give_back(struct placed_block placed)
{
    struct span *span = span_at(placed.start);
    struct shelf *shelf = &shelves[span->size_class];
    size_t slot = placed.block - span->blocks;
    placed.block->state = BLOCK_FREED;
    if (UNLIKELY(span->size_class == LARGE_CLASS)) {
        give_back_span(span);
    } else if (LIKELY(shelf->count < SHELF_SLOTS)) {
        shelf->slots[shelf->count++] = slot_of(span, slot);
    } else {
        surplus->entries[surplus->count++] = batch_entry(span, slot);
        surplus->volume += span->slot_bytes;
        if (surplus->count == BATCH_SLOTS)
            surplus = quarantine_exchange(surplus);
    }
}

static inline struct placed_block live_block_at(guest_addr start)
{
    struct span *span = span_at(start);
    if (UNLIKELY(!span))
        return (struct placed_block){0};
    struct placed_block slot = slot_of(span, slot_at(span, start));
    bool is_live =
        slot.block->state == BLOCK_LIVE && start == align_up(slot.start, block_alignment(slot.block));
    return (struct placed_block){start, is_live ? slot.block : NULL};
}

/* --- Accounting. --- */

static inline size_t extra_bytes(const struct block *block)
{
    size_t size = block->size;
    return options.heap_admin + (block->family == FAMILY_CUSTOM ? 0 : -size & (options.alignment - 1));
}

ALWAYS_INLINE void count_gain(struct placed_block placed, trace_id site)
{
    placed.block->allocated_at = site;
    profile_gain(site, placed.start, placed.block->size, extra_bytes(placed.block));
    if (UNLIKELY(options.xtree_memory))
        xtree_note_allocation(site, placed.block->size);
}

ALWAYS_INLINE void count_loss(struct placed_block placed)
{
    profile_lose(placed.block->allocated_at, placed.start, placed.block->size, extra_bytes(placed.block));
    if (UNLIKELY(options.xtree_memory == XTREE_MEMORY_FULL) && placed.block->allocated_at)
        xtree_note_free(trace_here(vcpu.cpu.rip), placed.block->size);
}

ALWAYS_INLINE void end_event(bool is_counted)
{
    if (LIKELY(is_counted))
        profile_end();
    else
        profile_cancel();
}

/* A resized block passes to the site that resized it. An ignored one stays ignored, and no other. */
static trace_id site_after_resizing(const struct block *block, trace_id stack)
{
    trace_id site = block->allocated_at ? site_of(stack) : 0;
    return site ? site : block->allocated_at;
}

/* --- The primitives of the malloc family. --- */

ALWAYS_INLINE uint64_t argument(const struct cpu *cpu, int index)
{
    return cpu->gpr[(enum gpr[]){RDI, RSI, RDX, RCX}[index]];
}

ALWAYS_INLINE bool give(struct cpu *cpu, uint64_t result)
{
    cpu->gpr[RAX] = result;
    return true;
}

static void store(guest_addr to, const void *value, size_t size)
{
    memcpy(guest_pointer(to), value, size);
}

static size_t bytes_in_use(void)
{
    return profile.now.heap;
}

static guest_addr take_block(const struct heap_request *request)
{
    profile_begin();
    struct placed_block placed = place(request->size, request->alignment, request->zeroed);
    trace_id site = placed.block ? site_of(request->stack) : 0;
    if (LIKELY(placed.block))
        count_gain(placed, site);
    end_event(site);
    if (request->zeroed && placed.block && placed.start < DENSE_ARENA_END)
        memset(guest_pointer(placed.start), 0, request->size);
    return placed.start;
}

ALWAYS_INLINE guest_addr allocate_block(const struct cpu *cpu, const char *function, size_t size,
                                        enum family family, bool zeroed)
{
    return allocate_checked(cpu, function, (struct heap_request){size, .family = family, .zeroed = zeroed});
}

static bool free_checked(const struct cpu *cpu, guest_addr start, struct claim claim)
{
    (void)claim;
    if (UNLIKELY(options.trace_malloc))
        log_detail("free(0x%lX)", start);
    profile_begin();
    struct placed_block placed = live_block_at(start);
    bool is_counted = placed.block && placed.block->allocated_at;
    if (LIKELY(placed.block)) {
        count_loss(placed);
        give_back(placed);
    }
    end_event(is_counted);
    return placed.block || !intercept_is_foreign_block(cpu->rip, start);
}

ALWAYS_INLINE bool free_block(const struct cpu *cpu, guest_addr start, enum family family, size_t size)
{
    return !start || free_checked(cpu, start, (struct claim){family, size, 0});
}

static bool fits_in_place(struct placed_block placed, struct heap_request request)
{
    struct span *span = span_at(placed.start);
    size_t room = span->start + (placed.block - span->blocks + 1) * span->slot_bytes - placed.start;
    return request.size <= room && MAX(request.size, LEAST_SLOT) >= room / 2 && !request.alignment;
}

static bool resize(struct cpu *cpu, guest_addr old, struct heap_request request)
{
    struct placed_block placed = live_block_at(old), moved = placed;
    if (UNLIKELY(!placed.block))
        return !intercept_is_foreign_block(cpu->rip, old) && fail(cpu, ENOMEM);
    if (!request.size && intercept_zero_realloc_frees())
        return free_block(cpu, old, FAMILY_MALLOC, NO_SIZE) && give(cpu, 0);
    size_t kept = MIN(request.size, (size_t)placed.block->size);
    if (!fits_in_place(placed, request)) {
        /* Room to grow keeps a series of small steps from copying each time. */
        size_t spare = request.size > LARGEST_SLOT && request.size < GUEST_END ? request.size / 4 : 0;
        profile_begin();
        moved = place(request.size + spare, request.alignment, false);
        if (!moved.block)
            moved = place(request.size, request.alignment, false);
        profile_cancel();
        if (!moved.block)
            return fail(cpu, ENOMEM);
        memcpy(guest_pointer(moved.start), guest_pointer(old), kept);
    }
    if (request.zeroed)
        memset(guest_pointer(moved.start + kept), 0, request.size - kept);
    trace_id stack = trace_here(cpu->rip);
    profile_begin();
    trace_id site = site_after_resizing(placed.block, stack);
    count_loss(placed);
    if (moved.block != placed.block)
        give_back(placed);
    moved.block->size = request.size;
    count_gain(moved, site);
    end_event(site);
    if (UNLIKELY(options.trace_malloc))
        log_detail("realloc(0x%lX,%zu) = 0x%lX", old, request.size, moved.start);
    return give(cpu, moved.start);
}

/* --- Custom allocators. --- */

static struct placed_block begin_custom(guest_addr start)
{
    profile_begin();
    return (struct placed_block){start, start ? (struct block *)map_get(&custom_blocks, start) : NULL};
}

void allocator_note_custom(guest_addr start, size_t size)
{
    if (!start)
        return;
    struct placed_block placed = begin_custom(start);
    if (placed.block)
        count_loss(placed);
    else
        placed.block = allocate(sizeof *placed.block);
    map_put(&custom_blocks, start, (uint64_t)placed.block);
    placed.block->packed = pack_live_block(FAMILY_CUSTOM, size);
    count_gain(placed, site_of(trace_here(vcpu.cpu.rip)));
    profile_end();
}

void allocator_resize_custom(guest_addr start, size_t size)
{
    struct placed_block placed = begin_custom(start);
    if (placed.block) {
        count_loss(placed);
        placed.block->size = size;
        count_gain(placed, site_after_resizing(placed.block, trace_here(vcpu.cpu.rip)));
    }
    end_event(placed.block);
}

void allocator_free_custom(guest_addr start)
{
    struct placed_block placed = begin_custom(start);
    if (placed.block) {
        count_loss(placed);
        map_remove(&custom_blocks, start);
    }
    end_event(placed.block);
    free(placed.block);
}
