#include "tools/heap/spans.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/options.h"

enum {
    /* Each class in use holds a span, so large slots have fewer classes. */
    FINE_CLASSES_END = 8 << 10,
    TAIL_DIVISOR = 8, /* a span's slots leave at most this share of it over */
    COLOUR_COUNT = 8,
    COLOUR_BYTES = 17 * 64,
    ASK_KERNEL_FROM = 1 << 30,
    /* A span is used again once this share of it is free. */
    REUSE_DIVISOR = 8,
    /* The quarantine overshoots by this share and then drains at once, so that neighbours come out together
     * and blocks made in a row lie in a row. */
    OVERSHOOT_DIVISOR = 32,
    TIGHT_SHARE_DIVISOR = 2, /* of the quarantine, at most */
};

struct span_queue {
    struct span *first, *last;
};

struct span **span_of_unit;
uint8_t class_of_slot_grains[LARGEST_SLOT / GRAIN + 1];
static uint32_t slot_bytes_of_class[CLASS_COUNT];
static size_t slot_lead;
static struct span_queue reusable[CLASS_COUNT];
static struct span *spare_records[CLASS_COUNT];

struct batch_queue {
    struct batch *first, *last;
    size_t volume;
};

static struct {
    struct batch_queue plain, tight;
    struct batch *spare;
    struct span_queue big; /* these leave first */
    size_t volume;
} quarantine;

DEFINE_LOCK(heap_lock, RANK_HEAP)

/* Sizes rise by a grain, then by eighths of a power of two, and then by quarters. */
static void make_classes(void)
{
    size_t size_class = LARGE_CLASS, grains = 0;
    for (size_t bytes = LEAST_SLOT; bytes <= LARGEST_SLOT;) {
        slot_bytes_of_class[++size_class] = bytes;
        while (grains <= bytes / GRAIN)
            class_of_slot_grains[grains++] = size_class;
        size_t round = 1UL << (63 - __builtin_clzl(MAX(bytes, 2UL * USUAL_GAP) - USUAL_GAP));
        bytes += MAX(round / (round < FINE_CLASSES_END ? 8 : 4), GRAIN);
    }
    INVARIANT(size_class + 1 == TIGHT_CLASSES);
    while (++size_class < CLASS_COUNT)
        slot_bytes_of_class[size_class] = (size_class - TIGHT_CLASSES) * GRAIN;
}

void spans_init(size_t red_zone, dense_hook *grew)
{
    make_classes();
    arena_init(grew);
    span_of_unit = reserve_pages(0, ARENA_UNITS * sizeof(struct span *), PROT_READ | PROT_WRITE);
    slot_lead = red_zone;
}

static void enqueue(struct span_queue *queue, struct span *span)
{
    span->previous = queue->last;
    span->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = span;
    queue->last = span;
}

static void dequeue(struct span_queue *queue, struct span *span)
{
    *(span->previous ? &span->previous->next : &queue->first) = span->next;
    *(span->next ? &span->next->previous : &queue->last) = span->previous;
}

static void assign_units(const struct span *span, struct span *owner)
{
    for (size_t unit = unit_of(span->start); unit < unit_of(span->start + span->bytes); unit++)
        span_of_unit[unit] = owner;
}

static void dissolve(struct span *span)
{
    if (span->is_listed)
        dequeue(&reusable[span->size_class], span);
    assign_units(span, NULL);
    arena_give_back(span->start, span->bytes);
    span->next = spare_records[span->size_class];
    spare_records[span->size_class] = span;
}

/* Call when an unclaimed span has gained free slots. */
static void reconsider(struct span *span)
{
    if (span->free_count == span->slot_count - span_is_tight(span)) {
        dissolve(span);
    } else if (!span->is_listed && span->free_count * REUSE_DIVISOR >= span->slot_count) {
        span->is_listed = true;
        enqueue(&reusable[span->size_class], span);
    }
}

/* --- The quarantine. --- */

static struct batch_queue *queue_for(const struct batch *batch)
{
    bool is_tight = batch->count && span_is_tight((struct span *)(batch->entries[0] >> 16));
    return is_tight ? &quarantine.tight : &quarantine.plain;
}

static void release_oldest(struct batch_queue *queue)
{
    struct batch *batch = queue->first;
    queue->first = batch->next;
    if (!batch->next)
        queue->last = NULL;
    queue->volume -= batch->volume;
    for (uint32_t i = 0; i < batch->count; i++) {
        struct span *span = (struct span *)(batch->entries[i] >> 16);
        uint16_t slot = batch->entries[i];
        uint64_t bit = 1UL << slot % 64;
        if (UNLIKELY(span->free[slot / 64] & bit)) /* two threads freed it at the same instant */
            continue;
        span->free[slot / 64] |= bit;
        span->free_count++;
        if (!span->is_claimed)
            reconsider(span);
    }
    quarantine.volume -= batch->volume;
    batch->next = quarantine.spare;
    quarantine.spare = batch;
}

static void drain_to(size_t volume)
{
    while (quarantine.volume > volume && quarantine.big.first) {
        struct span *span = quarantine.big.first;
        dequeue(&quarantine.big, span);
        quarantine.volume -= span->blocks[0].size;
        dissolve(span);
    }
    while (quarantine.volume > volume && quarantine.plain.first)
        release_oldest(&quarantine.plain);
}

/* Called before each addition, so that the newest block stays even if it is larger than the quarantine. */
static void make_room(void)
{
    size_t limit = options.freelist_vol, share = limit / TIGHT_SHARE_DIVISOR;
    if (quarantine.tight.volume > share + share / OVERSHOOT_DIVISOR)
        while (quarantine.tight.volume > share)
            release_oldest(&quarantine.tight);
    if (quarantine.volume > limit + limit / OVERSHOOT_DIVISOR)
        drain_to(limit);
}

static void add_batch(struct batch *batch)
{
    make_room();
    batch->next = NULL;
    struct batch_queue *queue = queue_for(batch);
    *(queue->last ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
    queue->volume += batch->volume;
    quarantine.volume += batch->volume;
}

/* Merges a part-filled batch into the newest if it fits, so that short-lived threads waste none. */
static void add_entries(struct batch *batch)
{
    struct batch_queue *queue = queue_for(batch);
    struct batch *newest = queue->last;
    if (!newest || newest->count + batch->count > BATCH_SLOTS ||
        newest->volume + batch->volume > (size_t)options.freelist_vol / OVERSHOOT_DIVISOR) {
        add_batch(batch);
        return;
    }
    memcpy(newest->entries + newest->count, batch->entries, batch->count * sizeof *batch->entries);
    newest->count += batch->count;
    newest->volume += batch->volume;
    queue->volume += batch->volume;
    quarantine.volume += batch->volume;
    batch->next = quarantine.spare;
    quarantine.spare = batch;
}

static struct batch *empty_batch(void)
{
    struct batch *batch = quarantine.spare;
    if (!batch)
        return arena_metadata(sizeof *batch);
    quarantine.spare = batch->next;
    batch->count = batch->volume = 0;
    return batch;
}

struct batch *quarantine_exchange(struct batch *full)
{
    lock_take(&heap_lock);
    if (full)
        add_batch(full);
    struct batch *empty = empty_batch();
    lock_release(&heap_lock);
    return empty;
}

void quarantine_batch(struct batch *last)
{
    lock_take(&heap_lock);
    add_entries(last);
    lock_release(&heap_lock);
}

void quarantine_large(struct span *span)
{
    size_t size = span->blocks[0].size;
    lock_take(&heap_lock);
    if (size >= MIN((size_t)options.freelist_big_blocks, INT32_MAX)) {
        make_room();
        enqueue(&quarantine.big, span);
        quarantine.volume += size;
    } else {
        struct batch *batch = empty_batch();
        batch->entries[batch->count++] = batch_entry(span, 0);
        batch->volume = MAX(size, GRAIN);
        add_entries(batch);
    }
    lock_release(&heap_lock);
}

/* --- Making spans. --- */

static struct span *make_span(enum zone zone, unsigned size_class, size_t bytes, size_t slot_bytes)
{
    guest_addr start = arena_take(zone, bytes);
    if (!start) {
        drain_to(0);
        start = arena_take(zone, bytes);
    }
    if (!start)
        return NULL;
    size_t slot_count = bytes / slot_bytes;
    size_t record_bytes = sizeof(struct span) + (slot_count + 1) * sizeof(struct block);
    struct span *span = spare_records[size_class];
    if (span) {
        spare_records[size_class] = span->next;
        memset(span, 0, record_bytes);
    } else {
        span = arena_metadata(record_bytes);
    }
    span->start = start;
    span->bytes = bytes;
    span->slot_bytes = slot_bytes;
    span->reciprocal = size_class == LARGE_CLASS ? 0 : (1UL << RECIPROCAL_SHIFT) / slot_bytes + 1;
    span->lead = size_class >= TIGHT_CLASSES ? 0 : slot_lead;
    span->slot_count = slot_count;
    span->size_class = size_class;
    assign_units(span, span);
    return span;
}

size_t next_colour(void)
{
    static _Atomic unsigned count;
    return (size_t)(count++ % COLOUR_COUNT) * COLOUR_BYTES;
}

/* The arena reserves no swap, so the kernel's overcommit policy has to be asked. */
static bool kernel_would_give(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

struct span *span_for_large(enum zone zone, size_t bytes)
{
    if (bytes >= ASK_KERNEL_FROM && !kernel_would_give(bytes))
        return NULL;
    lock_take(&heap_lock);
    make_room();
    struct span *span = make_span(zone, LARGE_CLASS, bytes, bytes);
    lock_release(&heap_lock);
    return span;
}

static void unclaim(struct span *span)
{
    for (int word = 0; word < BITMAP_WORDS; word++) {
        if (span->claimed[word])
            span->free_count += __builtin_popcountl(span->claimed[word]);
        span->free[word] |= span->claimed[word];
        span->claimed[word] = 0;
    }
    span->is_claimed = false;
    reconsider(span);
}

void span_unclaim(struct span *span)
{
    lock_take(&heap_lock);
    unclaim(span);
    lock_release(&heap_lock);
}

static struct span *claim(unsigned size_class)
{
    struct span *span = reusable[size_class].first;
    if (span) {
        dequeue(&reusable[size_class], span);
        memcpy(span->claimed, span->free, sizeof span->free);
        memset(span->free, 0, sizeof span->free);
        span->free_count = 0;
        span->is_listed = false;
    } else {
        size_t slot_bytes = slot_bytes_of_class[size_class], bytes = align_up(slot_bytes, UNIT_BYTES);
        while (bytes % slot_bytes > bytes / TAIL_DIVISOR)
            bytes += UNIT_BYTES;
        span = make_span(ZONE_DENSE, size_class, bytes, slot_bytes);
        if (!span)
            return NULL;
        for (int left = span->slot_count, word = 0; left > 0; left -= 64, word++)
            span->claimed[word] = ~0UL >> (64 - MIN(left, 64));
        /* The first stays empty, as a red zone against the span before. */
        span->claimed[0] -= span_is_tight(span);
    }
    span->is_claimed = true;
    return span;
}

struct span *span_claim(unsigned size_class, struct span *finished)
{
    lock_take(&heap_lock);
    if (finished)
        unclaim(finished);
    struct span *span = claim(size_class);
    if (!span) /* the failure drained the quarantine */
        span = claim(size_class);
    lock_release(&heap_lock);
    return span;
}

void spans_for_each(void (*visit)(struct span *, void *), void *context)
{
    for (int zone = 0; zone < ZONE_COUNT; zone++) {
        guest_addr at, end;
        for (arena_bounds(zone, &at, &end); at < end;) {
            struct span *span = span_at(at);
            at += span ? span->bytes : UNIT_BYTES;
            if (span)
                visit(span, context);
        }
    }
}
