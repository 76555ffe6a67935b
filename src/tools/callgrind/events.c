#include "tools/callgrind/events.h"

#include <string.h>

#include "base/log.h"
#include "base/options.h"

struct events events;

static const char *const names[EVENT_COUNT] = {
    "Ir", "Dr",  "Dw", "I1mr", "D1mr", "D1mw",     "ILmr",    "DLmr",       "DLmw",
    "Bc", "Bcm", "Bi", "Bim",  "Ge",   "sysCount", "sysTime", "sysCpuTime",
};

static void use(enum event first, enum event last, int step)
{
    static struct text all;
    for (enum event event = first; event <= last; event += step) {
        text_format(&all, "%s%s", events.count ? " " : "", names[event]);
        events.column[event] = events.count++;
    }
    events.names = all.chars;
}

void events_choose(bool has_call_graph)
{
    enum { ACCESS_KINDS = 3 };
    events.has_call_graph = has_call_graph;
    if (!options.cache_sim)
        use(INSTRUCTIONS, INSTRUCTIONS, 1);
    else if (has_call_graph)
        use(INSTRUCTIONS, LAST_LEVEL_WRITE_MISSES, 1);
    else
        for (enum event access = INSTRUCTIONS; access <= WRITES; access++)
            use(access, LAST_LEVEL_WRITE_MISSES, ACCESS_KINDS);
    if (options.branch_sim)
        use(BRANCHES, INDIRECT_BRANCH_MISSES, 1);
    if (has_call_graph && options.collect_bus)
        use(BUS_LOCKS, BUS_LOCKS, 1);
    if (has_call_graph && options.collect_systime != SYSTIME_NO)
        use(SYSCALLS, options.collect_systime == SYSTIME_NSEC ? SYSCALL_CPU_TIME : SYSCALL_TIME, 1);
}

/* --- The summary --- */

/* A figure and the two parts that make it up. */
struct split {
    uint64_t first, second;
};

static int width;

static void log_count(const char *label, uint64_t count)
{
    log_line("%-14s %*s", label, width, WITH_COMMAS(count));
}

static void log_split(const char *label, struct split count, const char *first, const char *second)
{
    log_line("%-14s %*s  (%*s %s + %*s %s)", label, width, WITH_COMMAS(count.first + count.second), width,
             WITH_COMMAS(count.first), first, width, WITH_COMMAS(count.second), second);
}

static void add_rate(struct text *out, uint64_t part, uint64_t whole, int decimals)
{
    unsigned unit = decimals == 1 ? 10 : 100;
    uint64_t rate = whole ? ((unsigned __int128)part * 100 * unit + whole / 2) / whole : 0;
    text_format(out, "%*lu.%0*lu%%", width - decimals - 1, rate / unit, decimals, rate % unit);
}

static void log_rate(const char *label, uint64_t part, uint64_t whole)
{
    struct text rate = {0};
    add_rate(&rate, part, whole, 2);
    log_line("%-14s %s", label, rate.chars);
    text_free(&rate);
}

static void log_rates(const char *label, struct split part, struct split whole)
{
    struct text rates = {0};
    add_rate(&rates, part.first + part.second, whole.first + whole.second, 1);
    text_add(&rates, " (");
    add_rate(&rates, part.first, whole.first, 1);
    text_add(&rates, "   + ");
    add_rate(&rates, part.second, whole.second, 1);
    log_line("%-14s %s  )", label, rates.chars);
    text_free(&rates);
}

static void log_caches(const uint64_t *total)
{
    uint64_t fetch_first = total[FIRST_LEVEL_FETCH_MISSES], fetch_last = total[LAST_LEVEL_FETCH_MISSES];
    struct split data = {total[READS], total[WRITES]};
    struct split first = {total[FIRST_LEVEL_READ_MISSES], total[FIRST_LEVEL_WRITE_MISSES]};
    struct split last = {total[LAST_LEVEL_READ_MISSES], total[LAST_LEVEL_WRITE_MISSES]};
    log_count("I1  misses:", fetch_first);
    log_count("LLi misses:", fetch_last);
    log_rate("I1  miss rate:", fetch_first, total[INSTRUCTIONS]);
    log_rate("LLi miss rate:", fetch_last, total[INSTRUCTIONS]);
    log_line("%s", "");
    log_split(events.has_call_graph ? "D   refs:" : "D refs:", data, "rd", "wr");
    log_split("D1  misses:", first, "rd", "wr");
    log_split("LLd misses:", last, "rd", "wr");
    log_rates("D1  miss rate:", first, data);
    log_rates("LLd miss rate:", last, data);
    log_line("%s", "");
    first.first += fetch_first;
    last.first += fetch_last;
    data.first += total[INSTRUCTIONS];
    log_split("LL refs:", first, "rd", "wr");
    log_split("LL misses:", last, "rd", "wr");
    log_rates("LL miss rate:", last, data);
}

static void log_branches(const uint64_t *total)
{
    struct split branches = {total[BRANCHES], total[INDIRECT_BRANCHES]};
    struct split misses = {total[BRANCH_MISSES], total[INDIRECT_BRANCH_MISSES]};
    log_line("%s", "");
    log_split("Branches:", branches, "cond", "ind");
    log_split("Mispredicts:", misses, "cond", "ind");
    log_rates("Mispred rate:", misses, branches);
}

void events_log(const uint64_t *totals)
{
    uint64_t by_event[EVENT_COUNT];
    for (enum event event = 0; event < EVENT_COUNT; event++)
        by_event[event] = event_in_use(event) ? totals[events.column[event]] : 0;
    if (events.has_call_graph) {
        struct text collected = {0};
        for (unsigned i = 0; i < events.count; i++)
            text_format(&collected, " %lu", totals[i]);
        log_line("Events    : %s\nCollected :%s\n", events.names, collected.chars);
        text_free(&collected);
    }
    width = (int)MAX(strlen(WITH_COMMAS(*totals)), 5);
    log_count(events.has_call_graph ? "I   refs:" : "I refs:", *totals);
    if (options.cache_sim)
        log_caches(by_event);
    if (options.branch_sim)
        log_branches(by_event);
}
