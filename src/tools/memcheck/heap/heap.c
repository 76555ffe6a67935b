#include "tools/memcheck/heap/heap.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "tools/memcheck/heap/large.h"
#include "tools/memcheck/leaks/pages.h"
#include "tools/memcheck/paint.h"
#include "tools/xtree.h"

enum { BATCH_VOLUME = 256 << 10, LOAN_LIMIT = 64 };

PER_THREAD struct heap_thread heap_thread;
struct heap_settings heap_settings;

static struct heap_thread *threads;
static struct heap_totals totals_of_ended_threads;
DEFINE_LOCK(threads_lock, RANK_LEAF)

static struct heap_thread lender;
DEFINE_LOCK(lender_lock, RANK_TOOL)

static size_t slot_bytes_for(size_t size)
{
    /* Valgrind's headers lie between its blocks too, and an overrun that it would catch there must be caught
     * here. */
    return align_up(size, GRAIN) + 2 * heap_settings.red_zone + 2 * GRAIN;
}

static void make_inaccessible(guest_addr start, size_t bytes)
{
    madvise(shadow_of(start), bytes, MADV_POPULATE_WRITE); /* one call is cheaper than a fault a page */
    paint_shadow(start, bytes, SHADOW_ESCAPE);
}

void heap_init(void)
{
    heap_settings.alignment = MAX(options.alignment, GRAIN);
    heap_settings.red_zone = align_up(MAX(options.redzone_size, GRAIN), GRAIN);
    spans_init(heap_settings.red_zone, make_inaccessible);
    for (size_t grains = 0; grains < COUNT_OF(heap_settings.class_of_grains); grains++)
        heap_settings.class_of_grains[grains] = class_for_slot(slot_bytes_for(grains * GRAIN));
    memset(heap_settings.edge, SHADOW_UNDEFINED, PAINT_STEP);
    memset(heap_settings.edge + PAINT_STEP, SHADOW_ESCAPE, PAINT_STEP);
    bool is_plain = heap_settings.alignment == GRAIN && options.malloc_fill < 0 && options.free_fill < 0 &&
                    options.keep_stacktraces == KEEP_ALLOC_AND_FREE && !options.trace_malloc &&
                    options.xtree_memory != XTREE_MEMORY_FULL;
    heap_settings.quick_sizes_end = is_plain ? QUICK_SIZE_LIMIT + 1 : 0;
    heap_settings.tight_sizes_end = heap_settings.red_zone == GRAIN ? heap_settings.quick_sizes_end : 0;
    advise_huge_pages(shadow_of(ARENA_START), SMALL_HEAP_BYTES, DENSE_ARENA_END - ARENA_START);
    if (options.track_origins)
        advise_huge_pages(origin_of(ARENA_START), SMALL_HEAP_BYTES, DENSE_ARENA_END - ARENA_START);
}

/* --- Threads. --- */

static void add_totals(struct heap_totals *sum, const struct heap_totals *part)
{
    sum->allocations += part->allocations;
    sum->frees += part->frees;
    sum->bytes_allocated += part->bytes_allocated;
    sum->bytes_freed += part->bytes_freed;
}

void heap_thread_start(void)
{
    lock_take(&threads_lock);
    heap_thread.previous = NULL;
    heap_thread.next = threads;
    if (threads)
        threads->previous = &heap_thread;
    else
        memset(heap_thread.loans, LOAN_LIMIT, sizeof heap_thread.loans);
    threads = &heap_thread;
    lock_release(&threads_lock);
}

void heap_thread_end(struct heap_thread *thread)
{
    for (int size_class = 0; size_class < CLASS_COUNT; size_class++) {
        struct span *span = thread->spans[size_class];
        if (!span)
            continue;
        span->claimed[thread->cursors[size_class].word] |= thread->cursors[size_class].slots;
        span_unclaim(span);
    }
    for (size_t i = 0; i < COUNT_OF(thread->batches); i++)
        if (thread->batches[i])
            quarantine_batch(thread->batches[i]);
    lock_take(&threads_lock);
    add_totals(&totals_of_ended_threads, &thread->totals);
    *(thread->previous ? &thread->previous->next : &threads) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    lock_release(&threads_lock);
    memset(thread, 0, sizeof *thread);
}

struct heap_totals heap_totals(void)
{
    lock_take(&threads_lock);
    struct heap_totals sum = totals_of_ended_threads;
    for (const struct heap_thread *thread = threads; thread; thread = thread->next)
        add_totals(&sum, &thread->totals);
    lock_release(&threads_lock);
    return sum;
}

static bool advance_cursor(struct heap_thread *thread, unsigned size_class)
{
    struct cursor *cursor = &thread->cursors[size_class];
    struct span *span = thread->spans[size_class];
    uint32_t word = span ? cursor->word : BITMAP_WORDS;
    for (;; word++) {
        if (word == BITMAP_WORDS) {
            thread->spans[size_class] = NULL; /* a fork may come before the new one is known */
            span = thread->spans[size_class] = span_claim(size_class, span);
            if (!span)
                return false;
            word = 0;
        }
        if (span->claimed[word])
            break;
    }
    uint64_t slots = span->claimed[word];
    span->claimed[word] = 0;
    *cursor = (struct cursor){.slots = slots,
                              .first = span->start + span->lead + 64UL * word * span->slot_bytes,
                              .blocks = span->blocks + 64UL * word,
                              .slot_bytes = span->slot_bytes,
                              .word = word};
    return true;
}

/* A thread's first few blocks of a class come from spans that all share: thousands of threads that allocate
 * little would otherwise hold a span each. */
static bool borrow_slot(unsigned size_class)
{
    struct cursor *shared = &lender.cursors[size_class];
    lock_take(&lender_lock);
    bool has_slot = shared->slots || advance_cursor(&lender, size_class);
    if (has_slot) {
        heap_thread.cursors[size_class] = *shared;
        heap_thread.cursors[size_class].slots &= -shared->slots;
        shared->slots &= shared->slots - 1;
    }
    lock_release(&lender_lock);
    return has_slot;
}

bool heap_advance_cursor(unsigned size_class)
{
    if (heap_thread.loans[size_class] == LOAN_LIMIT)
        return advance_cursor(&heap_thread, size_class);
    heap_thread.loans[size_class]++;
    return borrow_slot(size_class);
}

struct batch *heap_exchange_batch(bool is_tight)
{
    struct batch **batch = &heap_thread.batches[is_tight], *full = *batch;
    *batch = NULL;
    *batch = quarantine_exchange(full);
    heap_thread.batch_volume_limit = MIN(BATCH_VOLUME, options.freelist_vol / 16);
    return *batch;
}

/* --- The general paths. --- */

static bool keeps_allocation_stacks(void)
{
    return options.keep_stacktraces != KEEP_FREE && options.keep_stacktraces != KEEP_NONE;
}

guest_addr heap_allocate(const struct heap_request *request)
{
    size_t size = request->size, alignment = MAX(request->alignment, heap_settings.alignment);
    if (size >= GUEST_END || alignment >= GUEST_END)
        return 0;
    struct block record = {.allocated_at = keeps_allocation_stacks() ? request->stack : 0,
                           .state = BLOCK_LIVE,
                           .family = request->family,
                           .alignment = __builtin_ffsl((long)request->alignment),
                           .size = size};
    bool is_defined = request->zeroed || !options.undef_value_errors;
    origin_id origin = make_origin(request->stack, ORIGIN_HEAP);
    size_t slot_bytes = slot_bytes_for(size) + alignment - GRAIN;
    enum zone zone = slot_bytes < LEAST_SPARSE ? ZONE_DENSE : large_choose_zone(slot_bytes, request->stack);
    struct placed_block placed =
        zone == ZONE_DENSE && slot_bytes <= LARGEST_SLOT
            ? take_slot(class_for_slot(slot_bytes))
            : large_take(zone, slot_bytes, size, alignment, is_defined, request->stack);
    if (!placed.block)
        return 0;
    *placed.block = record;
    guest_addr start = align_up(placed.start, alignment);
    if (zone == ZONE_DENSE) {
        if (is_defined) {
            shadow_set_defined(start, size);
            memset(guest_pointer(start), 0, size);
        } else {
            shadow_set_undefined(start, size, origin);
        }
    }
    if (options.malloc_fill >= 0 && !request->zeroed)
        memset(guest_pointer(start), (int)options.malloc_fill, size);
    heap_thread.totals.allocations++;
    heap_thread.totals.bytes_allocated += size;
    xtree_note_allocation(request->stack, size);
    return start;
}

void heap_free(struct placed_block placed, trace_id stack)
{
    struct span *span = span_at(placed.start);
    struct block *block = placed.block;
    size_t size = block->size;
    xtree_note_free(stack, size);
    block->state = BLOCK_FREED;
    if (options.keep_stacktraces != KEEP_ALLOC && options.keep_stacktraces != KEEP_NONE)
        block->freed_at = stack;
    heap_thread.totals.frees++;
    heap_thread.totals.bytes_freed += size;
    if (span->size_class == LARGE_CLASS) {
        large_free(span, placed);
        return;
    }
    if (options.free_fill >= 0)
        memset(guest_pointer(placed.start), (int)options.free_fill, size);
    shadow_set_no_access(placed.start, size);
    quarantine_slot(span, block - span->blocks, size, span_is_tight(span));
}

/* Leaves alone the pages of a sparse block that would get nothing but the zeroes they have. */
static void copy_sparsely(guest_addr to, guest_addr from, size_t length)
{
    for (size_t at = 0, piece; at < length; at += piece) {
        piece = MIN(length - at, PAGE_BYTES - (to + at) % PAGE_BYTES);
        if (first_other_byte(guest_pointer(from + at), piece, 0) < piece)
            memcpy(guest_pointer(to + at), guest_pointer(from + at), piece);
    }
}

static PER_THREAD uint64_t copy_distance;

static void copy_used_range(guest_addr start, guest_addr end)
{
    copy_sparsely(start + copy_distance, start, end - start);
}

void heap_copy(guest_addr to, guest_addr from, size_t length)
{
    bool is_sparse = to >= DENSE_ARENA_END;
    copy_distance = to - from;
    if (is_sparse && options.malloc_fill < 0)
        for_each_used_range(from, from + length, copy_used_range);
    else
        memcpy(guest_pointer(to), guest_pointer(from), length);
    if (is_sparse || shadow_has_escapes) {
        shadow_move(to, from, length);
        return;
    }
    memcpy(shadow_of(to), shadow_of(from), length);
    if (options.track_origins)
        memcpy(origin_of(to), origin_of(from), align_down(length, 4));
}

/* --- Finding blocks. --- */

/* Overruns are commoner than underruns, so a block below the address counts as nearer than it is. */
static size_t remoteness(struct placed_block placed, guest_addr address)
{
    if (!placed.block || placed.block->state == BLOCK_UNUSED)
        return SIZE_MAX;
    return block_distance(placed.start, placed.block, address) * (address < placed.start ? 2 : 1);
}

struct placed_block heap_block_near(guest_addr address)
{
    struct placed_block nearest = {0};
    const size_t reach = 4 * heap_settings.red_zone;
    const guest_addr probes[] = {address, address - reach / 2, address + reach / 2, address - reach,
                                 address + reach};
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        struct span *span = span_at(probes[i]);
        struct placed_block placed = span ? block_in_slot(span, slot_at(span, probes[i])) : nearest;
        if (remoteness(placed, address) < remoteness(nearest, address))
            nearest = placed;
    }
    return nearest;
}

static void visit_span(struct span *span, void *context)
{
    const struct block_walk *walk = context;
    for (size_t slot = 0; slot < span->slot_count; slot++)
        if (span->blocks[slot].state == BLOCK_LIVE)
            walk->visit(block_in_slot(span, slot), walk->context);
}

void heap_for_each_block(block_visitor *visit, void *context)
{
    spans_for_each(visit_span, &(struct block_walk){visit, context});
}
