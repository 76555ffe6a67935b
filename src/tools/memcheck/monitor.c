#include "tools/memcheck/monitor.h"

#include <stdlib.h>
#include <string.h>

#include "linux/mappings.h"
#include "linux/threads.h"
#include "report/report.h"
#include "runtimes/runtime.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/leaks/leaks.h"
#include "tools/memcheck/leaks/listing.h"
#include "tools/memcheck/leaks/retained.h"
#include "tools/memcheck/memcheck.h"
#include "tools/memcheck/requests.h"
#include "tools/memcheck/thread.h"
#include "tools/xtree.h"

/* Longer ranges would make answers too large to hold. */
enum { LONGEST_SHOWN = 16 << 20 };

void *memcheck_register_shadow(struct thread *thread, enum register_file file, unsigned number)
{
    struct register_shadow *shadow =
        (struct register_shadow *)((struct memcheck_thread *)thread->tool_state)->registers;
    if (file != REGISTERS_VECTOR)
        return file == REGISTERS_FLAGS ? &shadow->flags
                                       : &(file == REGISTERS_MASK ? shadow->mask : shadow->gpr)[number];
    for (size_t lane = 0; lane < cpu_vector_bytes / LANE_BYTES; lane++) {
        if (!shadow->lane_tracked[number][lane])
            memset(shadow->vector[number] + lane * LANE_BYTES, 0, LANE_BYTES);
        shadow->lane_tracked[number][lane] = UINT8_MAX;
    }
    shadow->uppers_tracked = true;
    return shadow->vector[number];
}

/* --- Memory. --- */

struct stack_check {
    guest_addr address;
    bool is_dead;
};

static void check_stack(struct thread *thread, void *context)
{
    struct stack_check *check = context;
    const struct vcpu *other = thread->vcpu;
    check->is_dead |=
        check->address >= other->stack_floor && check->address + RED_ZONE_BYTES < other->cpu.gpr[RSP];
}

/* False if the byte is not addressable. */
static bool load_bits(guest_addr address, uint8_t *bits)
{
    struct stack_check check = {address, false};
    threads_for_each(check_stack, &check);
    return !check.is_dead && mapped_length(address, 1, PROT_READ) && !shadow_load(address, 1, bits);
}

/* Returns 1 for a byte that is not addressable. */
static size_t print_bits(const char *before, guest_addr address)
{
    uint8_t bits;
    bool is_addressable = load_bits(address, &bits);
    monitor_print(is_addressable ? "%s%02x" : "%s__", before, is_addressable ? bits : 0);
    return !is_addressable;
}

static bool take_shown_range(struct words *words, guest_addr *start, size_t *length)
{
    if (monitor_range(words, start, length) && *length > LONGEST_SHOWN)
        monitor_fail(words, "At most %d bytes can be shown at once", LONGEST_SHOWN);
    return !words->has_failed;
}

static void print_unaddressable(guest_addr start, size_t length, size_t count)
{
    if (count)
        monitor_print("Address 0x%lX len %zu has %zu bytes unaddressable\n", start, length, count);
}

static void get_vbits(struct words *words)
{
    guest_addr start;
    size_t length, bad = 0;
    if (!take_shown_range(words, &start, &length))
        return;
    for (size_t i = 0; i < length; i++)
        bad += print_bits(!i || i % 4 ? "" : i % 32 ? " " : "\n", start + i);
    monitor_print("\n");
    print_unaddressable(start, length, bad);
}

static void examine_bytes(struct words *words)
{
    guest_addr start;
    size_t length, bad = 0;
    if (!take_shown_range(words, &start, &length))
        return;
    for (guest_addr row = start; row < start + length; row += 8) {
        guest_addr end = MIN(row + 8, start + length);
        monitor_print("\t");
        for (guest_addr at = row; at < end; at++)
            bad += print_bits("\t  ", at);
        monitor_print("\n0x%lX:", row);
        for (guest_addr at = row; at < end; at++) {
            uint8_t bits, value = 0;
            bool is_read = load_bits(at, &bits) && guest_read(&value, at, 1);
            monitor_print(is_read ? "\t0x%02x" : "\t0x??", value);
        }
        monitor_print("\n");
    }
    print_unaddressable(start, length, bad);
}

static void make_memory(struct words *words)
{
    enum { NO_ACCESS, UNDEFINED, DEFINED };
    guest_addr start;
    size_t length;
    int state = monitor_choice(words, "noaccess|undefined|defined|Definedifaddressable");
    if (state < 0 || !monitor_range(words, &start, &length))
        return;
    if (mapped_length(start, length, 0) < length)
        monitor_fail(words, "0x%lX len %zu is not all mapped", start, length);
    else if (state == NO_ACCESS)
        shadow_set_no_access(start, length);
    else if (state == UNDEFINED && options.undef_value_errors)
        shadow_set_undefined(start, length, 0);
    else if (state <= DEFINED)
        shadow_set_defined(start, length);
    else
        shadow_define_accessible(start, length);
}

static void print_origin(guest_addr address)
{
    origin_id origin = options.track_origins ? *origin_of(address) : 0;
    monitor_print("Uninitialised value at 0x%lX%s%s\n", address,
                  origin_source(origin) ? " was created by " : "",
                  origin_source(origin) ? origin_source(origin) : "");
    if (origin_source(origin))
        report_stack(origin >> 2);
}

static void check_memory(struct words *words)
{
    guest_addr start;
    size_t length;
    int must_be_defined = monitor_choice(words, "addressable|defined");
    if (must_be_defined < 0 || !monitor_range(words, &start, &length))
        return;
    size_t accessible = accessible_length(start, length);
    size_t defined = must_be_defined ? defined_length(start, accessible) : accessible;
    if (accessible < length)
        monitor_print("Address 0x%lX len %zu not addressable:\nbad address 0x%lX\n", start, length,
                      start + accessible);
    if (defined < accessible) {
        monitor_print("Address 0x%lX len %zu not defined:\n", start, length);
        print_origin(start + defined);
    }
    if (defined == length)
        monitor_print("Address 0x%lX len %zu %s\n", start, length,
                      must_be_defined ? "defined" : "addressable");
    monitor_describe(start);
}

/* --- Leaks. --- */

static void take_set(struct words *words, const char *const names[], unsigned *set)
{
    const char *word = monitor_word(words);
    if (!word || !options_parse_set(word, names, set))
        monitor_fail(words, "Expected a list such as %s,%s, or all or none", names[0], names[1]);
}

static void take_leak_word(struct words *words, enum leak_delta *delta, uint64_t *limit)
{
    enum {
        FULL,
        SUMMARY,
        XTLEAK,
        KINDS,
        REACHABLE,
        POSSIBLE,
        DEFINITE,
        HEURISTICS,
        ANY,
        NEW = ANY + 3,
        UNLIMITED,
        LIMITED
    };
    int word =
        monitor_choice(words, "full|summary|xtleak|kinds|reachable|possibleleak|definiteleak|heuristics|"
                              "any|increased|changed|new|unlimited|limited");
    switch (word) {
    case FULL ... XTLEAK:
        options.leak_check = word == SUMMARY ? LEAK_CHECK_SUMMARY : LEAK_CHECK_FULL;
        options.xtree_leak = word == XTLEAK;
        break;
    case KINDS:
        take_set(words, leak_kind_names, &options.show_leak_kinds);
        break;
    case REACHABLE:
        options.show_leak_kinds = (1 << LEAK_KIND_COUNT) - 1;
        break;
    case POSSIBLE:
    case DEFINITE:
        options.show_leak_kinds = 1 << LEAK_DEFINITE | (word == POSSIBLE) << LEAK_POSSIBLE;
        break;
    case HEURISTICS:
        take_set(words, leak_heuristic_names, &options.leak_check_heuristics);
        break;
    case ANY ... NEW:
        *delta = word - ANY;
        break;
    case UNLIMITED:
        *limit = UINT64_MAX;
        break;
    case LIMITED:
        monitor_number(words, limit);
        break;
    default:
        break;
    }
}

static void leak_check(struct words *words)
{
    const struct options saved = options;
    enum leak_delta delta = LEAKS_INCREASED;
    uint64_t limit = UINT64_MAX;
    options.leak_check = LEAK_CHECK_FULL;
    options.show_leak_kinds = 1 << LEAK_DEFINITE | 1 << LEAK_POSSIBLE;
    options.errors_for_leak_kinds = options.xtree_leak = 0;
    options.xtree_leak_file = "xtleak.kcg.%p.%n";
    while (!words->has_failed && monitor_has_word(words))
        take_leak_word(words, &delta, &limit);
    if (!words->has_failed)
        leaks_check_largest(options.leak_check, delta, limit);
    options = saved;
}

static void block_list(struct words *words)
{
    enum { UNLIMITED, LIMITED, HEURISTICS };
    struct block_listing listing = {.limit = UINT64_MAX};
    const char *word = monitor_word(words);
    char *end = "?";
    if (word)
        listing.first = listing.last = strtoul(word, &end, 10);
    if (starts_with(end, ".."))
        listing.last = strtoul(end + 2, &end, 10);
    if (*end || !listing.first || listing.first > listing.last || listing.first > leaks_record_count())
        monitor_fail(words, "Expected a loss record's number, or FIRST..LAST; the last leak_check made %zu",
                     leaks_record_count());
    while (!words->has_failed && monitor_has_word(words)) {
        int choice = monitor_choice(words, "unlimited|limited|heuristics");
        if (choice == LIMITED)
            monitor_number(words, &listing.limit);
        else if (choice == HEURISTICS)
            take_set(words, leak_heuristic_names, &listing.heuristics);
    }
    if (!words->has_failed)
        list_blocks(listing);
}

static void who_points_at(struct words *words)
{
    guest_addr start;
    size_t length;
    if (monitor_range(words, &start, &length) && !start)
        monitor_fail(words, "Cannot search for pointers to 0");
    if (!words->has_failed)
        list_pointers(start, length);
}

static void managed_heap(struct words *words)
{
    if (!runtimes_are_present()) {
        monitor_fail(words, "The program has no managed heap that vigil knows");
        return;
    }
    if (retained_needs_collection() && !monitor_run_errand(runtimes_collect))
        monitor_print("The program cannot collect now, so its latest garbage is counted too.\n");
    if (!retained_show_growth())
        monitor_fail(words,
                     "Managed objects are followed only in a run with --leak-check=full, and without -q");
}

static void write_xtree(struct words *words)
{
    xtree_memory_command(memcheck_note_heap, words);
}

const struct monitor_command memcheck_commands[] = {
    {"leak_check",
     "[full|summary|xtleak] [kinds KIND,...|reachable|possibleleak|definiteleak] [heuristics NAME,...] "
     "[increased|changed|new|any] [limited NUMBER]",
     "search for leaks now; the first of each group is the default, but for possibleleak", leak_check, NULL},
    {"block_list", "RECORD[..RECORD] [limited NUMBER] [heuristics NAME,...]",
     "list the blocks of the last search's loss records", block_list, NULL},
    {"who_points_at", "ADDRESS [LENGTH]", "list the pointers into the range", who_points_at, NULL},
    {"managed_heap", "", "show what managed code retains, and its growth since the last time", managed_heap,
     NULL},
    {"get_vbits", "ADDRESS [LENGTH]", "show the undefined bits; __ is not addressable", get_vbits, NULL},
    {"xb", "ADDRESS [LENGTH]", "the same, above the bytes' values", examine_bytes, NULL},
    {"check_memory", "addressable|defined ADDRESS [LENGTH]", "test the range and describe it", check_memory,
     NULL},
    {"make_memory", "noaccess|undefined|defined|Definedifaddressable ADDRESS [LENGTH]", "mark the range",
     make_memory, NULL},
    {"xtmemory", "[FILE]", "write the heap by stack, in Callgrind's format", write_xtree, NULL},
    {0},
};
