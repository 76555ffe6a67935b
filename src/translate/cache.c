#include "translate/cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/map.h"
#include "translate/x86/gate.h"

/* One reservation just below the engine and its first thread's data, which code then reaches with 32 bits.
 * The cache counts as full well before a part runs out, as a thread may need more blocks to reach a point
 * where it can stop. */
#define MEGABYTE (1UL << 20)
#define DATA_BYTES (256 * MEGABYTE)
#define STUB_AREA_BYTES (512 * MEGABYTE)
#define CODE_BYTES (1024 * MEGABYTE)
#define CODE_START (DATA_BYTES + STUB_AREA_BYTES)
/* Invalidated code is reclaimed once there is this much of it, and more of it than of the rest. */
#define DEAD_CODE_LIMIT (8 * MEGABYTE)

enum { STUB_BYTES = 17, STUB_BATCH = 240, MAX_EXITS = STUB_AREA_BYTES / STUB_BYTES };
enum { MAX_BLOCKS = 1 << 25, MAX_MARKS = 1 << 28 };
enum { CHUNK_SHIFT = 13, MAX_VERSIONS = 8 };

DEFINE_LOCK(lock, RANK_CACHE)

uint8_t *cache_base;
struct code cache_code;
_Atomic unsigned cache_pins;

static struct block *blocks; /* in the order of their code; number 0 is unused */
static struct mark *marks;
static struct exit *exits;
static _Atomic uint32_t block_count;
static uint32_t mark_count, exit_count, stub_count;
static size_t data_used, dead_bytes;
static struct map versions; /* by version_key: the first block's number */
static struct map chunks;   /* by chunk + 1: the first of the blocks that start there */

void cache_lock(void)
{
    lock_take(&lock);
}

void cache_unlock(void)
{
    lock_release(&lock);
}

static const uint8_t **branch_table(enum transfer door)
{
    return (const uint8_t **)BRANCH_TABLES + (door == TO_CALL_DOOR ? BRANCH_TABLE_SLOTS : 0);
}

struct mem branch_table_slot(enum transfer door)
{
    int64_t disp = (int64_t)branch_table(door) - (int64_t)GS_BASE;
    return (struct mem){.base = NO_GPR, .index = RCX, .scale = 8, .segment = SEGMENT_GS, .disp = disp};
}

static const uint8_t *miss_stub(enum transfer door)
{
    return exit_stub(door == TO_CALL_DOOR ? CALL_MISS_EXIT : JUMP_MISS_EXIT);
}

const uint8_t *exit_stub(uint32_t number)
{
    return cache_base + DATA_BYTES + (size_t)number * STUB_BYTES;
}

/* A stub depends on its number alone. They are written ahead, away from any code that is running. */
static uint32_t new_exit(struct exit exit)
{
    if (exit_count >= stub_count) {
        INVARIANT(stub_count + STUB_BATCH < MAX_EXITS);
        struct code code = {.at = (uint8_t *)exit_stub(stub_count)};
        struct mem taken = mem_thread(&vcpu.exit_taken);
        for (int i = 0; i < STUB_BATCH; i++) {
            emit_store_constant(&code, 4, taken, (int32_t)stub_count++);
            EMIT(&code, 0xe9);
            emit_value(&code, (const uint8_t *)gate_exit - (code.at + 4), 4);
        }
    }
    exits[exit_count] = exit;
    return exit_count++;
}

static void start_empty(void)
{
    cache_code.at = cache_base + CODE_START;
    block_count = exit_count = 1;
    mark_count = 0;
    data_used = 16;
    dead_bytes = 0;
    new_exit((struct exit){.transfer = EXIT_INTERRUPT});
    new_exit((struct exit){.transfer = EXIT_FAULT});
    new_exit((struct exit){.transfer = EXIT_RETRY});
    new_exit((struct exit){.transfer = EXIT_RETURN, .spilled = 1 << RCX});
    for (enum transfer door = TO_JUMP_DOOR; door <= TO_CALL_DOOR; door++) {
        new_exit((struct exit){.transfer = door});
        const uint8_t **table = branch_table(door), *miss = miss_stub(door);
        for (size_t i = 0; i < BRANCH_TABLE_SLOTS; i++)
            table[i] = miss;
    }
}

static void *reserve_table(size_t bytes)
{
    void *table = reserve_pages(0, bytes, PROT_READ | PROT_WRITE);
    advise_huge_pages(table, HUGE_PAGE_BYTES, bytes);
    return table;
}

/* Before any other large mapping, so that the kernel puts it next to the engine. */
__attribute__((constructor(101))) static void reserve_cache(void)
{
    size_t bytes = CACHE_ANNEX_BYTES + CODE_START + CODE_BYTES + HUGE_PAGE_BYTES;
    uint8_t *area = reserve_pages(0, bytes, PROT_READ | PROT_WRITE | PROT_EXEC);
    cache_base = (uint8_t *)align_up((uintptr_t)area + CACHE_ANNEX_BYTES, HUGE_PAGE_BYTES);
}

void cache_init(void)
{
    INVARIANT(fits_int32((const uint8_t *)&cache_code - cache_base) &&
              fits_int32((const uint8_t *)&vcpu - cache_base));
    cache_code.sole_thread = __builtin_thread_pointer();
    advise_huge_pages(cache_base + DATA_BYTES, HUGE_PAGE_BYTES, STUB_AREA_BYTES);
    advise_huge_pages(cache_base + CODE_START, HUGE_PAGE_BYTES, CODE_BYTES);
    size_t tables = 2UL * BRANCH_TABLE_SLOTS * sizeof(void *);
    madvise(reserve_pages(BRANCH_TABLES, tables, PROT_READ | PROT_WRITE), tables, MADV_POPULATE_WRITE);
    blocks = reserve_table(MAX_BLOCKS * sizeof *blocks);
    marks = reserve_table(MAX_MARKS * sizeof *marks);
    exits = reserve_table(MAX_EXITS * sizeof *exits);
    start_empty();
}

void cache_reset(void)
{
    map_clear(&versions);
    map_clear(&chunks);
    start_empty();
}

size_t cache_code_bytes(void)
{
    return cache_code.at - (cache_base + CODE_START);
}

bool cache_is_full(void)
{
    if (cache_pins)
        return false;
    size_t used = cache_code_bytes();
    return used > CODE_BYTES / 2 || data_used > DATA_BYTES / 2 || exit_count > MAX_EXITS / 2 ||
           block_count > MAX_BLOCKS / 2 || (dead_bytes > DEAD_CODE_LIMIT && dead_bytes > used / 2);
}

bool cache_holds(const void *host)
{
    return (uintptr_t)host - (uintptr_t)cache_base < CODE_START + CODE_BYTES;
}

void *cache_copy(const void *data, size_t bytes)
{
    void *copy = cache_base + data_used;
    data_used += align_up(bytes, 16);
    INVARIANT(data_used < DATA_BYTES);
    return memcpy(copy, data, bytes);
}

/* --- Blocks --- */

static uint64_t version_key(guest_addr pc)
{
    return pc ^ 1UL << 62; /* 0 is no key */
}

struct block *block_begin(struct destination_key key)
{
    uint32_t number = block_count;
    INVARIANT(number < MAX_BLOCKS && cache_code_bytes() < CODE_BYTES - MEGABYTE);
    struct block *block = &blocks[number];
    *block = (struct block){
        .pc = key.pc,
        .state = key.state,
        .transfer = key.transfer,
        .code = cache_offset(cache_code.at),
        .first_mark = mark_count,
        .guest_bytes = 1,
    };
    if (key.transfer != TO_DETOUR) {
        uint64_t chunk = (key.pc >> CHUNK_SHIFT) + 1;
        block->next_version = map_get(&versions, version_key(key.pc));
        map_put(&versions, version_key(key.pc), number);
        block->next_in_chunk = map_get(&chunks, chunk);
        map_put(&chunks, chunk, number);
    }
    /* The slot after the last block tells where its marks end. */
    block[1].first_mark = mark_count;
    atomic_store_explicit(&block_count, number + 1, memory_order_release);
    return block;
}

void block_add_mark(struct block *block, struct mark mark)
{
    struct mark *last = &marks[mark_count - 1];
    if (mark_count > block->first_mark && last->host == mark.host) {
        *last = mark;
        return;
    }
    marks[mark_count++] = mark;
    block[1].first_mark = mark_count;
}

static uint32_t first_version(guest_addr pc)
{
    return map_get(&versions, version_key(pc));
}

struct block *block_find(struct destination_key key)
{
    for (uint32_t n = first_version(key.pc); n; n = blocks[n].next_version)
        if (blocks[n].transfer == key.transfer && blocks[n].state == key.state)
            return &blocks[n];
    return NULL;
}

struct destination_key block_substitute(struct destination_key key)
{
    if (!key.state || (key.transfer != TO_PLAIN && key.transfer != TO_CALLEE))
        return key;
    int count = 0;
    struct destination_key best = {key.pc, ANY_STATE, key.transfer};
    for (uint32_t n = first_version(key.pc); n; n = blocks[n].next_version) {
        const struct block *other = &blocks[n];
        if (other->transfer != key.transfer)
            continue;
        count++;
        if (!(key.state & ~other->state) && __builtin_popcount(other->state) < __builtin_popcount(best.state))
            best.state = other->state;
    }
    return count < MAX_VERSIONS ? key : best;
}

struct block *block_at(const uint8_t *host)
{
    uint32_t low = 1, high = block_count, offset = cache_offset(host);
    if (!cache_holds(host) || low == high || offset < blocks[low].code)
        return NULL;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(blocks[middle].code <= offset ? &low : &high) = middle;
    }
    return &blocks[low];
}

const struct mark *mark_at(const struct block *block, const uint8_t *host)
{
    const struct mark *found = NULL;
    uint32_t offset = cache_offset(host) - block->code;
    for (uint32_t n = block->first_mark; n < block[1].first_mark && marks[n].host <= offset; n++)
        found = &marks[n];
    return found;
}

/* --- Links --- */

struct exit *exit_numbered(uint32_t number)
{
    return &exits[number];
}

void exit_link(uint32_t number, struct block *target)
{
    struct exit *exit = &exits[number];
    uint8_t *site = cache_base + exit->site;
    int32_t displacement;
    memcpy(&displacement, site, sizeof displacement);
    if (site + sizeof displacement + displacement != exit_stub(number))
        return; /* another thread took the same exit, and came first */
    if (target->dead)
        return;
    exit->next_incoming = target->incoming;
    target->incoming = number;
    retarget_jump(site, cache_base + target->code);
}

const uint8_t *exit_emit(struct code *code, enum condition condition, struct exit exit)
{
    uint32_t number = new_exit(exit);
    exits[number].site = cache_offset(emit_jump(code, condition, exit_stub(number)));
    if (exit.transfer <= TO_CALLEE && !exit.spilled) {
        struct block *target = block_find((struct destination_key){exit.pc, exit.state, exit.transfer});
        if (target)
            exit_link(number, target);
    }
    return exit_stub(number);
}

static const uint8_t **slot_of(const struct block *door)
{
    return &branch_table(door->transfer)[(door->pc + door->state) % BRANCH_TABLE_SLOTS];
}

static const uint8_t *door_or_miss(uint32_t number, enum transfer kind)
{
    return number ? cache_base + blocks[number].code : miss_stub(kind);
}

static void chain_door(struct block *door, uint32_t next)
{
    door->next_door = next;
    retarget_jump(cache_base + door->door_miss, door_or_miss(next, door->transfer));
}

void door_install(struct block *door)
{
    const struct block *head = block_at(*slot_of(door));
    door->installed = true;
    chain_door(door, head ? head - blocks : 0);
    __atomic_store_n(slot_of(door), cache_base + door->code, __ATOMIC_RELEASE);
}

static void door_remove(const struct block *door)
{
    struct block *before = block_at(*slot_of(door));
    if (before == door) {
        __atomic_store_n(slot_of(door), door_or_miss(door->next_door, door->transfer), __ATOMIC_RELEASE);
        return;
    }
    while (&blocks[before->next_door] != door)
        before = &blocks[before->next_door];
    chain_door(before, door->next_door);
}

/* --- Invalidation --- */

/* Stores the head of a list of blocks. */
static void set_head(struct map *map, uint64_t key, uint32_t number)
{
    if (number)
        map_put(map, key, number);
    else
        map_remove(map, key);
}

/* Closes every way into the block. A thread that is inside runs on to one of its exits. */
static void retire(struct block *block)
{
    uint32_t head = first_version(block->pc), *link = &head;
    while (&blocks[*link] != block)
        link = &blocks[*link].next_version;
    *link = block->next_version;
    set_head(&versions, version_key(block->pc), head);

    for (uint32_t n = block->incoming; n; n = exits[n].next_incoming)
        retarget_jump(cache_base + exits[n].site, exit_stub(n));
    if (block->installed)
        door_remove(block);
    for (uint32_t n = block->first_mark; n < block[1].first_mark; n++)
        if (marks[n].landing)
            make_jump_unconditional(cache_base + block->code + marks[n].host);
    bool last = block + 1 == &blocks[block_count];
    dead_bytes += (last ? cache_offset(cache_code.at) : block[1].code) - block->code;
}

static bool overlaps(const struct block *block, guest_addr start, guest_addr end)
{
    return block->pc < end && block->pc + block->guest_bytes > start;
}

static void invalidate_chunk(uint64_t key, guest_addr start, guest_addr end)
{
    uint32_t head = map_get(&chunks, key);
    if (!head)
        return;
    /* A prologue runs into the block behind it without a link, so all the blocks of an address go together.
     */
    for (uint32_t n = head; n; n = blocks[n].next_in_chunk)
        if (!blocks[n].dead && overlaps(&blocks[n], start, end))
            for (uint32_t version = first_version(blocks[n].pc); version;
                 version = blocks[version].next_version)
                blocks[version].dead = true;
    for (uint32_t *link = &head; *link;) {
        struct block *block = &blocks[*link];
        if (block->dead) {
            retire(block);
            *link = block->next_in_chunk;
        } else {
            link = &block->next_in_chunk;
        }
    }
    set_head(&chunks, key, head);
}

void blocks_invalidate(guest_addr start, size_t length)
{
    guest_addr end = start + MIN(length, ~start);
    uint64_t first = ((start - MIN(start, MAX_BLOCK_GUEST_BYTES)) >> CHUNK_SHIFT) + 1;
    uint64_t last = (end >> CHUNK_SHIFT) + 1;
    if (last - first < chunks.capacity) {
        for (uint64_t key = first; key <= last; key++)
            invalidate_chunk(key, start, end);
        return;
    }
    ARRAY(uint64_t) keys = {0};
    for (size_t i = 0; i < chunks.capacity; i++)
        if (chunks.slots[i].key >= first && chunks.slots[i].key <= last)
            ARRAY_PUSH(&keys, chunks.slots[i].key);
    for (size_t i = 0; i < keys.count; i++)
        invalidate_chunk(keys.items[i], start, end);
    free(keys.items);
}
