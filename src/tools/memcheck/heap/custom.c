#include "tools/memcheck/heap/custom.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/heap/heap.h"
#include "tools/xtree.h"
#include "translate/translate.h"

struct custom_block {
    struct block block;
    guest_addr start;
    size_t red_zone;
    /* While live, an older block with the same start; once freed, the next to have been freed. */
    struct custom_block *next;
};

struct pool {
    struct map blocks; /* by key_of(start) */
    size_t red_zone;
    bool is_zeroed;
    unsigned flags;
};

typedef ARRAY(struct custom_block *) block_list;

static struct pool loose; /* the blocks that belong to no pool */
static struct map pools;  /* by key_of(anchor) */
static struct {
    struct custom_block *oldest, *newest;
    size_t volume;
} freed;
DEFINE_LOCK(custom_lock, RANK_TOOL)

static uint64_t key_of(guest_addr address)
{
    return address ? address : UINT64_MAX;
}

static struct custom_block *find_block(const struct pool *pool, guest_addr start)
{
    return (struct custom_block *)map_get(&pool->blocks, key_of(start));
}

static void insert(struct pool *pool, struct custom_block *custom)
{
    custom->next = find_block(pool, custom->start);
    map_put(&pool->blocks, key_of(custom->start), (uint64_t)custom);
}

static void detach(struct pool *pool, struct custom_block *custom)
{
    struct custom_block *first = find_block(pool, custom->start);
    if (first != custom) {
        while (first->next != custom)
            first = first->next;
        first->next = custom->next;
    } else if (custom->next) {
        map_put(&pool->blocks, key_of(custom->start), (uint64_t)custom->next);
    } else {
        map_remove(&pool->blocks, key_of(custom->start));
    }
}

/* The caller frees `items`. */
static block_list list_blocks(const struct pool *pool)
{
    block_list list = {0};
    for (size_t i = 0; i < pool->blocks.capacity; i++)
        for (struct custom_block *custom = (void *)pool->blocks.slots[i].value; custom; custom = custom->next)
            ARRAY_PUSH(&list, custom);
    return list;
}

static void paint_red_zones(guest_addr start, size_t size, size_t red_zone)
{
    shadow_set_no_access(start - red_zone, red_zone);
    shadow_set_no_access(start + size, red_zone);
}

static void paint_fresh(guest_addr start, size_t size, bool is_zeroed, trace_id stack)
{
    if (is_zeroed || !options.undef_value_errors)
        shadow_set_defined(start, size);
    else
        shadow_set_undefined(start, size, make_origin(stack, ORIGIN_HEAP));
}

static void add_block(struct pool *pool, guest_addr start, size_t size, size_t red_zone, bool is_zeroed)
{
    trace_id stack = trace_here(vcpu.cpu.rip);
    struct custom_block *custom = allocate(sizeof *custom);
    size = MIN(size, GUEST_END);
    *custom = (struct custom_block){
        .block = {.allocated_at = stack, .state = BLOCK_LIVE, .family = FAMILY_CUSTOM, .size = size},
        .start = start,
        .red_zone = red_zone};
    insert(pool, custom);
    paint_red_zones(start, size, red_zone);
    paint_fresh(start, size, is_zeroed, stack);
    heap_thread.totals.allocations++;
    heap_thread.totals.bytes_allocated += size;
    xtree_note_allocation(stack, size);
}

static size_t volume_of(const struct custom_block *custom)
{
    return MAX((size_t)custom->block.size, sizeof *custom);
}

/* Keeps its record, to describe later accesses, for as long as the quarantine would keep a block. */
static void end_block(struct pool *pool, struct custom_block *custom)
{
    detach(pool, custom);
    custom->block.state = BLOCK_FREED;
    custom->block.freed_at = trace_here(vcpu.cpu.rip);
    shadow_set_no_access(custom->start, custom->block.size);
    heap_thread.totals.bytes_freed += custom->block.size;
    xtree_note_free(custom->block.freed_at, custom->block.size);
    while (freed.oldest && freed.volume > (size_t)options.freelist_vol) {
        struct custom_block *oldest = freed.oldest;
        freed.oldest = oldest->next;
        freed.volume -= volume_of(oldest);
        free(oldest);
    }
    custom->next = NULL;
    *(freed.oldest ? &freed.newest->next : &freed.oldest) = custom;
    freed.newest = custom;
    freed.volume += volume_of(custom);
}

/* --- Blocks outside pools. --- */

void custom_allocate(guest_addr start, size_t size, size_t red_zone, bool is_zeroed)
{
    if (!start)
        return;
    lock_take(&custom_lock);
    add_block(&loose, start, size, red_zone, is_zeroed);
    lock_release(&custom_lock);
}

void custom_resize(guest_addr start, size_t old_size, size_t new_size, size_t red_zone)
{
    lock_take(&custom_lock);
    struct custom_block *custom = find_block(&loose, start);
    bool is_valid = custom && custom->block.size == old_size && new_size && new_size < GUEST_END;
    if (is_valid) {
        custom->block.size = new_size;
        if (new_size > old_size)
            paint_fresh(start + old_size, new_size - old_size, false, trace_here(vcpu.cpu.rip));
        shadow_set_no_access(start + new_size, new_size > old_size ? red_zone : old_size - new_size);
    }
    lock_release(&custom_lock);
    if (!is_valid)
        error_invalid_free(start);
}

static bool end_loose_block(guest_addr start, size_t red_zone)
{
    lock_take(&custom_lock);
    struct custom_block *custom = find_block(&loose, start);
    if (custom) {
        paint_red_zones(start, custom->block.size, red_zone);
        end_block(&loose, custom);
    }
    lock_release(&custom_lock);
    return custom;
}

void custom_free(guest_addr start, size_t red_zone)
{
    if (!start)
        return;
    heap_thread.totals.frees++;
    if (!end_loose_block(start, red_zone))
        error_invalid_free(start);
}

bool custom_free_mismatched(guest_addr start)
{
    lock_take(&custom_lock);
    bool exists = find_block(&loose, start);
    lock_release(&custom_lock);
    if (exists)
        error_mismatched_free(start);
    return exists && end_loose_block(start, 0);
}

/* --- Pools. --- */

/* Returns the pool with the lock held, or reports that there is none. */
static struct pool *lock_pool(guest_addr anchor)
{
    lock_take(&custom_lock);
    struct pool *pool = (struct pool *)map_get(&pools, key_of(anchor));
    if (!pool) {
        lock_release(&custom_lock);
        error_invalid_pool(anchor);
    }
    return pool;
}

bool pool_exists(guest_addr anchor)
{
    lock_take(&custom_lock);
    bool exists = map_get(&pools, key_of(anchor));
    lock_release(&custom_lock);
    return exists;
}

void pool_create(guest_addr anchor, size_t red_zone, bool is_zeroed, unsigned flags)
{
    lock_take(&custom_lock);
    bool exists = map_get(&pools, key_of(anchor));
    if (!exists) {
        struct pool *pool = allocate(sizeof *pool);
        *pool = (struct pool){.red_zone = red_zone, .is_zeroed = is_zeroed, .flags = flags};
        map_put(&pools, key_of(anchor), (uint64_t)pool);
    }
    lock_release(&custom_lock);
    if (exists)
        error_invalid_pool(anchor);
}

static void end_loose_blocks_at(guest_addr start)
{
    for (struct custom_block *custom; (custom = find_block(&loose, start)); heap_thread.totals.frees++)
        end_block(&loose, custom);
}

/* Tries each address or each block, whichever are fewer. */
static void end_loose_blocks_in(guest_addr start, size_t size)
{
    if (size <= loose.blocks.capacity) {
        for (size_t at = 0; at < size; at++)
            end_loose_blocks_at(start + at);
        return;
    }
    ARRAY(guest_addr) inner = {0}; /* removal moves the map's entries */
    for (size_t i = 0; i < loose.blocks.capacity; i++)
        if (loose.blocks.slots[i].key - start < size)
            ARRAY_PUSH(&inner, loose.blocks.slots[i].key);
    for (size_t i = 0; i < inner.count; i++)
        end_loose_blocks_at(inner.items[i]);
    free(inner.items);
}

static void end_pool_block(struct pool *pool, struct custom_block *custom)
{
    if (pool->flags & POOL_AUTO_FREE)
        end_loose_blocks_in(custom->start, custom->block.size);
    paint_red_zones(custom->start, custom->block.size, pool->red_zone);
    end_block(pool, custom);
}

void pool_destroy(guest_addr anchor)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    block_list list = list_blocks(pool);
    for (size_t i = 0; i < list.count; i++) {
        struct custom_block *custom = list.items[i];
        shadow_set_no_access(custom->start - pool->red_zone, custom->block.size + 2 * pool->red_zone);
        heap_thread.totals.bytes_freed += custom->block.size;
        free(custom);
    }
    free(list.items);
    map_clear(&pool->blocks);
    map_remove(&pools, key_of(anchor));
    free(pool);
    lock_release(&custom_lock);
}

void pool_move(guest_addr anchor, guest_addr new_anchor)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    map_remove(&pools, key_of(anchor));
    map_put(&pools, key_of(new_anchor), (uint64_t)pool);
    lock_release(&custom_lock);
}

void pool_allocate(guest_addr anchor, guest_addr start, size_t size)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    if (start)
        add_block(pool, start, size, pool->red_zone, pool->is_zeroed);
    lock_release(&custom_lock);
}

void pool_free(guest_addr anchor, guest_addr start)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    struct custom_block *custom = find_block(pool, start);
    if (custom)
        end_pool_block(pool, custom);
    lock_release(&custom_lock);
    if (!custom)
        error_invalid_free(start);
}

static void trim_block(struct pool *pool, struct custom_block *custom, guest_addr start, guest_addr end)
{
    guest_addr old_start = custom->start, old_end = old_start + custom->block.size;
    if (old_start >= start && old_start < end && old_end <= end)
        return;
    guest_addr new_start = MAX(old_start, start), new_end = MIN(old_end, end);
    if (new_start >= new_end) {
        end_pool_block(pool, custom);
        return;
    }
    shadow_set_no_access(old_start, new_start - old_start);
    shadow_set_no_access(new_end, old_end - new_end);
    detach(pool, custom);
    custom->start = new_start;
    custom->block.size = new_end - new_start;
    insert(pool, custom);
}

void pool_trim(guest_addr anchor, guest_addr start, size_t size)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    block_list list = list_blocks(pool);
    for (size_t i = 0; i < list.count; i++)
        trim_block(pool, list.items[i], start, start + MIN(size, ~start));
    free(list.items);
    if (!pool->blocks.count) /* so that trimming stays as cheap as the pool is small */
        map_clear(&pool->blocks);
    lock_release(&custom_lock);
}

void pool_change(guest_addr anchor, guest_addr start, guest_addr new_start, size_t new_size)
{
    struct pool *pool = lock_pool(anchor);
    if (!pool)
        return;
    struct custom_block *custom = find_block(pool, start);
    if (custom) {
        detach(pool, custom);
        custom->start = new_start;
        custom->block.size = MIN(new_size, GUEST_END);
        insert(pool, custom);
    }
    lock_release(&custom_lock);
    if (!custom)
        error_invalid_free(start);
}

/* --- Finding blocks. --- */

static void consider(const struct custom_block *custom, bool in_pool, guest_addr address,
                     struct custom_sighting *best)
{
    size_t distance = block_distance(custom->start, &custom->block, address);
    if (distance > MAX(custom->red_zone, !custom->block.size) || distance > best->distance ||
        (distance == best->distance && custom->block.state == BLOCK_LIVE &&
         custom->block.size > best->block.size))
        return;
    *best = (struct custom_sighting){custom->start, custom->block, in_pool, distance};
}

static void for_each_pool(void (*visit)(const struct pool *, void *), void *context)
{
    visit(&loose, context);
    for (size_t i = 0; i < pools.capacity; i++)
        if (pools.slots[i].key)
            visit((const struct pool *)pools.slots[i].value, context);
}

struct search {
    guest_addr address;
    struct custom_sighting *best;
};

static void search_pool(const struct pool *pool, void *context)
{
    const struct search *search = context;
    block_list list = list_blocks(pool);
    for (size_t i = 0; i < list.count; i++)
        consider(list.items[i], pool != &loose, search->address, search->best);
    free(list.items);
}

bool custom_live_block_near(guest_addr address, struct custom_sighting *found)
{
    found->distance = SIZE_MAX;
    lock_take(&custom_lock);
    for_each_pool(search_pool, &(struct search){address, found});
    lock_release(&custom_lock);
    return found->distance != SIZE_MAX;
}

bool custom_freed_block_near(guest_addr address, struct custom_sighting *found)
{
    found->distance = SIZE_MAX;
    lock_take(&custom_lock);
    for (const struct custom_block *custom = freed.oldest; custom; custom = custom->next)
        consider(custom, false, address, found);
    lock_release(&custom_lock);
    return found->distance != SIZE_MAX;
}

static void walk_pool(const struct pool *pool, void *context)
{
    const struct block_walk *walk = context;
    block_list list = list_blocks(pool);
    for (size_t i = 0; i < list.count; i++)
        walk->visit((struct placed_block){list.items[i]->start, &list.items[i]->block}, walk->context);
    free(list.items);
}

void custom_for_each_block(bool pools_too, block_visitor *visit, void *context)
{
    struct block_walk walk = {visit, context};
    if (pools_too)
        for_each_pool(walk_pool, &walk);
    else
        walk_pool(&loose, &walk);
}
