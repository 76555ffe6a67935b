#include "tools/memcheck/leaks/listing.h"

#include <stdlib.h>

#include "base/log.h"
#include "gdb/monitor.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "tools/memcheck/leaks/leaks.h"
#include "tools/memcheck/leaks/pages.h"
#include "tools/memcheck/leaks/search.h"
#include "tools/memcheck/thread.h"

enum { WORD = sizeof(guest_addr), DEEPEST_INDENT = 60 };

static bool read_pointer(guest_addr at, guest_addr *pointer)
{
    return guest_read(pointer, at, WORD) && !*(const uint64_t *)shadow_of(at);
}

/* --- Blocks. --- */

struct listed {
    struct verdict verdict;
    size_t record;
    struct listed *next_of_record;
    bool is_shown;
};

static ARRAY(struct listed) blocks;

static void keep_verdict(const struct verdict *verdict)
{
    ARRAY_PUSH(&blocks, (struct listed){*verdict, .record = leaks_record_of(verdict)});
}

static int by_address(const void *left, const void *right)
{
    guest_addr a = ((const struct listed *)left)->verdict.start,
               b = ((const struct listed *)right)->verdict.start;
    return ORDER_OF(a, b);
}

static int compare_with_block(const void *pointer, const void *block)
{
    const struct verdict *verdict = &((const struct listed *)block)->verdict;
    guest_addr address = *(const guest_addr *)pointer;
    return address < verdict->start ? -1 : address - verdict->start >= MAX(verdict->size, 1);
}

/* Depth first, with a stack of its own: a lost list may be of any length. */
static void list_lost_through(struct listed *leader, uint64_t *room)
{
    struct place {
        guest_addr at, end;
    };
    ARRAY(struct place) path = {0};
    ARRAY_PUSH(&path, (struct place){leader->verdict.start, leader->verdict.start + leader->verdict.size});
    while (path.count && *room) {
        struct place *place = &path.items[path.count - 1];
        guest_addr at = align_up(place->at, WORD), pointer;
        place->at = at + WORD;
        if (place->at > place->end) {
            path.count--;
            continue;
        }
        struct listed *found = read_pointer(at, &pointer) ? bsearch(&pointer, blocks.items, blocks.count,
                                                                    sizeof *found, compare_with_block)
                                                          : NULL;
        if (!found || found == leader || found->is_shown || found->verdict.kind != LEAK_INDIRECT)
            continue;
        const struct verdict *verdict = &found->verdict;
        log_line("%*s0x%lX[%zu] indirect loss record %zu", (int)MIN(3 * path.count - 1, DEEPEST_INDENT), "",
                 verdict->start, verdict->size, found->record);
        found->is_shown = true;
        --*room;
        ARRAY_PUSH(&path, (struct place){verdict->start, verdict->start + verdict->size});
    }
    free(path.items);
}

static void list_record(size_t record, struct listed *first, struct block_listing *listing)
{
    bool has_heading = false;
    for (struct listed *block = first; block && listing->limit; block = block->next_of_record) {
        const struct verdict *verdict = &block->verdict;
        bool is_guessed = verdict->heuristic != HEURISTIC_COUNT;
        if (listing->heuristics && !(listing->heuristics >> verdict->heuristic & 1))
            continue;
        if (!has_heading)
            leaks_write_record(record);
        has_heading = true;
        log_line("0x%lX[%zu]%s%s", verdict->start, verdict->size, is_guessed ? " found via heuristic " : "",
                 is_guessed ? leak_heuristic_names[verdict->heuristic] : "");
        listing->limit--;
        if (verdict->kind == LEAK_DEFINITE || verdict->kind == LEAK_INDIRECT)
            list_lost_through(block, &listing->limit);
    }
}

void list_blocks(struct block_listing listing)
{
    leaks_search_again(keep_verdict);
    ARRAY_SORT(&blocks, by_address);
    struct listed **firsts = allocate((leaks_record_count() + 1) * sizeof(struct listed *));
    for (size_t i = blocks.count; i-- > 0;) {
        blocks.items[i].next_of_record = firsts[blocks.items[i].record];
        firsts[blocks.items[i].record] = &blocks.items[i];
    }
    for (size_t record = listing.first; record <= MIN(listing.last, leaks_record_count()); record++)
        list_record(record, firsts[record], &listing);
    free(firsts);
    free(blocks.items);
    blocks = (__typeof__(blocks)){0};
}

/* --- Pointers. --- */

static struct {
    guest_addr start;
    size_t length;
} sought;

static void write_pointer(const char *holder, guest_addr pointer)
{
    if (pointer == sought.start)
        log_line("%s points at 0x%lx", holder, pointer);
    else
        log_line("%s interior points at %lu bytes inside 0x%lx", holder, pointer - sought.start,
                 sought.start);
}

static void search_words(guest_addr start, guest_addr end)
{
    for (guest_addr at = align_up(start, WORD); at + WORD <= end; at += WORD) {
        guest_addr pointer = *(const guest_addr *)guest_pointer(at);
        if (pointer - sought.start >= sought.length || !read_pointer(at, &pointer))
            continue;
        char *holder = format_string("*0x%lx", at);
        write_pointer(holder, pointer);
        free(holder);
        monitor_describe(at);
    }
}

static void search_registers(struct thread *thread, void *unused)
{
    (void)unused;
    static const char *const names[GPR_COUNT] = {"RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI",
                                                 "R8",  "R9",  "R10", "R11", "R12", "R13", "R14", "R15"};
    const struct memcheck_thread *state = thread->tool_state;
    for (int reg = 0; state && reg < GPR_COUNT; reg++) {
        guest_addr pointer = thread->vcpu->cpu.gpr[reg];
        if (pointer - sought.start >= sought.length || state->registers->gpr[reg])
            continue;
        char *holder = format_string("tid %u register %s", thread->id, names[reg]);
        write_pointer(holder, pointer);
        free(holder);
    }
}

void list_pointers(guest_addr start, size_t length)
{
    sought.start = start;
    sought.length = length;
    if (length == 1)
        log_line("Searching for pointers to 0x%lx", start);
    else
        log_line("Searching for pointers pointing in %zu bytes from 0x%lx", length, start);
    /* Whatever in the arena is not in a live block is inaccessible, and so no pointer. */
    for (struct mapping mapping = {0}; mapping_next(mapping.end, &mapping);)
        if (may_hold_pointers(&mapping))
            for_each_used_range(mapping.start, mapping.end, search_words);
    threads_for_each(search_registers, NULL);
}
