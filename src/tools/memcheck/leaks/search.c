#include "tools/memcheck/leaks/search.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/log.h"
#include "base/map.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "report/report.h"
#include "runtimes/runtime.h"
#include "tools/memcheck/heap/custom.h"
#include "tools/memcheck/leaks/heuristics.h"
#include "tools/memcheck/leaks/pages.h"
#include "tools/memcheck/thread.h"

enum mark {
    UNREACHED,
    POSSIBLE,
    INDIRECT,
    LEADER,    /* lost, and the blocks that it leads to have been counted to it */
    CONTAINER, /* cut up by a custom allocator */
    REACHABLE,
    BY_HEURISTIC, /* plus an enum leak_heuristic */
};

enum { WORD = sizeof(guest_addr), PROGRESS_STEP_BYTES = 4 << 20, ASK_KERNEL_FROM = 256 << 10 };

typedef ARRAY(struct placed_block) placed_list;

/* There is one search at a time. */
static struct search {
    enum mark phase;               /* what a block becomes when a pointer to it is found */
    placed_list pending, doubtful; /* still to be scanned: in this phase, and in that of POSSIBLE */
    placed_list customs;           /* by address, none within another */
    placed_list containers;
    bool arena_is_readable; /* the guest has protected none of it */
    struct block *leader;
    size_t leader_bytes;
    struct map indirect_bytes; /* by a leader's record, where they do not fit into that */
    size_t block_count, blocks_scanned, bytes_scanned, next_progress;
    time_t started;
    void (*give)(const struct verdict *);
} search;

/* --- From an address to a block. --- */

static bool holds(struct placed_block placed, guest_addr address)
{
    return address - placed.start < placed.block->size || address == placed.start;
}

/* The index of the first custom block that starts above the address. */
static size_t custom_after(guest_addr address)
{
    return FIRST_WHERE(i, search.customs.count, search.customs.items[i].start > address);
}

static struct placed_block block_holding(guest_addr address)
{
    if (search.customs.count && address >= search.customs.items[0].start) {
        struct placed_block custom = search.customs.items[custom_after(address) - 1];
        if (holds(custom, address))
            return custom;
    }
    struct placed_block placed = heap_live_block_around(address);
    return placed.block && holds(placed, address) ? placed : (struct placed_block){0};
}

static void list_block(struct placed_block placed, void *list)
{
    ARRAY_PUSH((placed_list *)list, placed);
}

static int compare_places(const void *left, const void *right)
{
    const struct placed_block *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return ORDER_OF(b->block->size, a->block->size);
}

static void mark_container(struct placed_block placed)
{
    if (placed.block && placed.block->mark != CONTAINER) {
        placed.block->mark = CONTAINER;
        ARRAY_PUSH(&search.containers, placed);
    }
}

static void collect_customs(void)
{
    placed_list *customs = &search.customs;
    custom_for_each_block(true, list_block, customs);
    if (!customs->count)
        return;
    ARRAY_SORT(customs, compare_places);
    size_t kept = 0;
    for (size_t i = 0; i < customs->count; i++) {
        struct placed_block custom = customs->items[i];
        mark_container(heap_live_block_around(custom.start));
        if (i + 1 < customs->count && holds(custom, customs->items[i + 1].start))
            mark_container(custom);
        else
            customs->items[kept++] = custom;
    }
    customs->count = kept;
}

/* --- Marking. --- */

static void set_indirect_bytes(struct block *leader, size_t bytes)
{
    leader->indirect_bytes = MIN(bytes, UINT32_MAX);
    if (bytes >= UINT32_MAX)
        map_put(&search.indirect_bytes, (uint64_t)leader, bytes);
}

/* Leaves the record with none. */
static size_t take_indirect_bytes(struct block *block)
{
    size_t bytes = block->indirect_bytes;
    block->indirect_bytes = 0;
    return bytes < UINT32_MAX ? bytes : map_get(&search.indirect_bytes, (uint64_t)block);
}

static void reach_from_root(struct placed_block placed, guest_addr pointer)
{
    struct block *block = placed.block;
    bool is_start = pointer == placed.start || is_thread_storage_table(placed, pointer) ||
                    (block->mark != REACHABLE && runtimes_point_into_block(block->allocated_at));
    if (block->mark >= REACHABLE) {
        if (is_start)
            block->mark = REACHABLE;
        return;
    }
    enum leak_heuristic heuristic = is_start ? HEURISTIC_COUNT : heuristic_for(placed, pointer);
    if (is_start || heuristic != HEURISTIC_COUNT) {
        block->mark = is_start ? REACHABLE : BY_HEURISTIC + heuristic;
        ARRAY_PUSH(&search.pending, placed);
    } else if (block->mark == UNREACHED) {
        block->mark = POSSIBLE;
        ARRAY_PUSH(&search.doubtful, placed);
    }
}

static void follow(guest_addr pointer)
{
    /* In a linked list the block is read next: let its misses overlap with that of its record. */
    __builtin_prefetch(guest_pointer(pointer));
    __builtin_prefetch(shadow_of(pointer));
    struct placed_block placed = block_holding(pointer);
    struct block *block = placed.block;
    if (!block || block->mark == CONTAINER)
        return;
    if (search.phase == REACHABLE) {
        reach_from_root(placed, pointer);
    } else if (block->mark == UNREACHED) {
        block->mark = search.phase;
        search.leader_bytes += block->size;
        ARRAY_PUSH(&search.pending, placed);
    } else if (block->mark == LEADER && block != search.leader) {
        block->mark = INDIRECT;
        search.leader_bytes += block->size + take_indirect_bytes(block);
    }
}

static void show_progress(void)
{
    search.next_progress = search.bytes_scanned + PROGRESS_STEP_BYTES;
    if (time(NULL) - search.started < 2)
        return;
    char line[160];
    snprintf(line, sizeof line, "Searching for leaks: %s of %s blocks, %s MiB read",
             WITH_COMMAS(search.blocks_scanned), WITH_COMMAS(search.block_count),
             WITH_COMMAS(search.bytes_scanned >> 20));
    report_progress(line);
}

static void scan_words(guest_addr start, guest_addr end)
{
    guest_addr lowest = search.customs.count ? MIN(search.customs.items[0].start, ARENA_START) : ARENA_START;
    for (guest_addr at = align_up(start, WORD); at + WORD <= end; at += WORD) {
        guest_addr word = *(const guest_addr *)guest_pointer(at);
        if (word - lowest < GUEST_END - lowest && !*(const uint64_t *)shadow_of(at))
            follow(word);
    }
    search.bytes_scanned += end - start;
    if (search.bytes_scanned > search.next_progress)
        show_progress();
}

static void scan_block(struct placed_block placed)
{
    guest_addr end = placed.start + placed.block->size;
    bool is_readable = placed.block->family != FAMILY_CUSTOM && search.arena_is_readable;
    if (placed.block->size < ASK_KERNEL_FROM &&
        (is_readable || mapped_length(placed.start, placed.block->size, PROT_READ) == placed.block->size))
        scan_words(placed.start, end);
    else
        for_each_used_range(placed.start, end, scan_words);
    search.blocks_scanned++;
}

static void scan_pending(void)
{
    while (search.pending.count)
        scan_block(search.pending.items[--search.pending.count]);
}

/* --- Roots. --- */

static void scan_outside_customs(guest_addr start, guest_addr end)
{
    size_t index = custom_after(start);
    for (index -= index > 0; index < search.customs.count && search.customs.items[index].start < end;
         index++) {
        struct placed_block custom = search.customs.items[index];
        if (custom.start > start)
            scan_words(start, custom.start);
        start = MAX(start, custom.start + custom.block->size);
    }
    if (start < end)
        scan_words(start, end);
}

static void scan_registers(struct thread *thread, void *unused)
{
    (void)unused;
    const struct memcheck_thread *state = thread->tool_state;
    const struct cpu *cpu = &thread->vcpu->cpu;
    for (int reg = 0; state && reg < GPR_COUNT; reg++)
        if (!state->registers->gpr[reg])
            follow(cpu->gpr[reg]);
    follow(cpu->fs_base);
    follow(cpu->gs_base);
}

/* A file's pages can hold a pointer only if the guest could once write to them. */
bool may_hold_pointers(const struct mapping *mapping)
{
    if (mapping->kind == MAPPING_FILE && !(mapping->protection & PROT_WRITE))
        return !(mapping->protection & PROT_EXEC) && !mapping->shared;
    return mapping->kind != MAPPING_KERNEL && mapping->kind != MAPPING_STUBS;
}

static void scan_roots(void)
{
    search.arena_is_readable = true;
    for (struct mapping mapping = {0}; mapping_next(mapping.end, &mapping);) {
        if (mapping.start >= ARENA_START)
            search.arena_is_readable &= mapping.kind == MAPPING_ARENA && mapping.protection & PROT_READ;
        else if (may_hold_pointers(&mapping))
            for_each_used_range(mapping.start, mapping.end, scan_outside_customs);
    }
    for (size_t i = 0; i < search.containers.count; i++) {
        struct placed_block container = search.containers.items[i];
        for_each_used_range(container.start, container.start + container.block->size, scan_outside_customs);
    }
    threads_for_each(scan_registers, NULL);
}

/* --- The passes over all blocks. --- */

static void for_each_block(block_visitor *visit)
{
    heap_for_each_block(visit, NULL);
    for (size_t i = 0; i < search.customs.count; i++)
        visit(search.customs.items[i], NULL);
}

static void count_block(struct placed_block placed, void *unused)
{
    (void)unused;
    search.block_count += placed.block->mark != CONTAINER;
}

static void reach_if_kept(struct placed_block placed, void *unused)
{
    (void)unused;
    const struct block *block = placed.block;
    if (block->mark <= POSSIBLE && runtimes_keep_block(placed.start, block->size, block->allocated_at))
        reach_from_root(placed, placed.start);
}

static void gather_lost(struct placed_block placed, void *unused)
{
    (void)unused;
    if (placed.block->mark != UNREACHED)
        return;
    placed.block->mark = LEADER;
    search.leader = placed.block;
    search.leader_bytes = 0;
    scan_block(placed);
    scan_pending();
    set_indirect_bytes(placed.block, search.leader_bytes);
}

static void give_verdict(struct placed_block placed, void *unused)
{
    (void)unused;
    struct block *block = placed.block;
    enum mark mark = block->mark;
    block->mark = UNREACHED;
    if (mark == CONTAINER)
        return;
    static const enum leak_kind kinds[] = {[POSSIBLE] = LEAK_POSSIBLE,
                                           [INDIRECT] = LEAK_INDIRECT,
                                           [LEADER] = LEAK_DEFINITE,
                                           [REACHABLE] = LEAK_REACHABLE};
    search.give(&(struct verdict){.start = placed.start,
                                  .stack = block->allocated_at,
                                  .size = block->size,
                                  .kind = kinds[MIN(mark, REACHABLE)],
                                  .heuristic = mark >= BY_HEURISTIC ? mark - BY_HEURISTIC : HEURISTIC_COUNT,
                                  .indirect_bytes = take_indirect_bytes(block)});
}

static void mark_blocks(void)
{
    bool is_verbose = options.verbosity > 1 && report_wants_summaries();
    if (is_verbose)
        log_line("Searching for pointers to %s not-freed blocks", WITH_COMMAS(search.block_count));
    search.phase = REACHABLE;
    scan_roots();
    scan_pending();
    if (runtimes_are_present()) {
        for_each_block(reach_if_kept);
        scan_pending();
    }

    search.phase = POSSIBLE;
    for (size_t i = 0; i < search.doubtful.count; i++)
        if (search.doubtful.items[i].block->mark == POSSIBLE)
            ARRAY_PUSH(&search.pending, search.doubtful.items[i]);
    scan_pending();

    search.phase = INDIRECT;
    for_each_block(gather_lost);
    report_progress(NULL);
    if (is_verbose)
        log_line("Checked %s bytes\n", WITH_COMMAS(search.bytes_scanned));
}

size_t leak_search(void (*give)(const struct verdict *))
{
    search = (struct search){.give = give, .started = time(NULL), .next_progress = PROGRESS_STEP_BYTES};
    collect_customs();
    for_each_block(count_block);
    if (search.block_count)
        mark_blocks();
    for_each_block(give_verdict);
    for (size_t i = 0; i < search.containers.count; i++)
        search.containers.items[i].block->mark = UNREACHED;
    free(search.pending.items);
    free(search.doubtful.items);
    free(search.customs.items);
    free(search.containers.items);
    map_clear(&search.indirect_bytes);
    return search.block_count;
}
