#include "tools/memcheck/leaks/leaks.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "report/report.h"
#include "runtimes/runtime.h"
#include "tools/intercept.h"
#include "tools/memcheck/leaks/search.h"
#include "tools/xtree.h"

struct losses {
    uint64_t bytes, indirect_bytes, blocks;
};

/* The blocks of one kind whose stacks agree as far as --leak-resolution looks. */
struct record {
    uint64_t key;
    enum leak_kind kind;
    trace_id stack;
    struct losses now, before;
    struct amount by_heuristic[HEURISTIC_COUNT];
};

static ARRAY(struct record) records; /* kept from one check to the next, for the differences */
static struct map record_of_key;     /* to 1 + an index */
static struct leak_totals totals, previous_totals;
static unsigned last_heuristics;

struct leak_totals leaks_last_totals(void)
{
    return totals;
}

static void add_amount(struct amount *sum, uint64_t bytes, uint64_t blocks)
{
    sum->bytes += bytes;
    sum->blocks += blocks;
}

/* --- Making the records. --- */

static uint64_t key_of(trace_id stack, enum leak_kind kind)
{
    uint64_t hash = stack;
    if (stack && options.leak_resolution != LEAK_RESOLUTION_HIGH) {
        size_t count, depth = options.leak_resolution == LEAK_RESOLUTION_LOW ? 2 : 4;
        const code_ref *frames = trace_frames(stack, &count);
        hash = 0;
        for (size_t i = 0; i < MIN(count, depth); i++)
            hash = hash_word(hash ^ frames[i]);
    }
    return hash << 3 | kind << 1 | 1;
}

static bool is_allocators_own(trace_id stack)
{
    size_t count = 0;
    const code_ref *frames = stack ? trace_frames(stack, &count) : NULL;
    return count > 1 && intercept_is_allocator_setup(code_ref_address(frames[1]));
}

static void add_verdict(const struct verdict *verdict)
{
    if (!options.show_runtime && (runtimes_own_stack(verdict->stack) || is_allocators_own(verdict->stack))) {
        add_amount(&totals.runtime, verdict->size, 1);
        return;
    }
    uint64_t key = key_of(verdict->stack, verdict->kind), place = map_get(&record_of_key, key);
    if (!place) {
        ARRAY_PUSH(&records, (struct record){.key = key, .kind = verdict->kind, .stack = verdict->stack});
        place = records.count;
        map_put(&record_of_key, key, place);
    }
    struct record *record = &records.items[place - 1];
    record->now.bytes += verdict->size;
    record->now.indirect_bytes += verdict->indirect_bytes;
    record->now.blocks++;
    if (verdict->heuristic != HEURISTIC_COUNT)
        add_amount(&record->by_heuristic[verdict->heuristic], verdict->size, 1);
}

static void age_records(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < records.count; i++) {
        struct record old = records.items[i];
        if (!old.now.blocks)
            continue;
        records.items[kept] =
            (struct record){.key = old.key, .kind = old.kind, .stack = old.stack, .before = old.now};
        map_put(&record_of_key, old.key, ++kept);
    }
    records.count = kept;
}

static uint64_t all_bytes(struct losses losses)
{
    return losses.bytes + losses.indirect_bytes;
}

/* The worst comes last. */
static int compare_records(const void *left, const void *right)
{
    static const int severity[] = {
        [LEAK_REACHABLE] = 0, [LEAK_POSSIBLE] = 1, [LEAK_INDIRECT] = 2, [LEAK_DEFINITE] = 3};
    const struct record *a = left, *b = right;
    int order = ORDER_OF(all_bytes(a->now), all_bytes(b->now));
    order = order ? order : severity[a->kind] - severity[b->kind];
    order = order ? order : ORDER_OF(a->now.blocks, b->now.blocks);
    return order ? order : ORDER_OF(a->stack, b->stack);
}

/* --- Writing them. --- */

static void add_number(struct text *text, uint64_t now, uint64_t before, enum leak_delta delta)
{
    text_add(text, WITH_COMMAS(now));
    if (delta != LEAKS_ALL)
        text_format(text, " (%c%s)", now < before ? '-' : '+',
                    WITH_COMMAS(now < before ? before - now : now - before));
}

static bool is_selected(const struct record *record, enum leak_delta delta)
{
    struct losses now = record->now, before = record->before;
    switch (delta) {
    case LEAKS_INCREASED:
        return now.bytes > before.bytes || now.indirect_bytes > before.indirect_bytes ||
               now.blocks > before.blocks;
    case LEAKS_CHANGED:
        return memcmp(&now, &before, sizeof now) != 0;
    case LEAKS_NEW:
        return now.blocks && !before.blocks;
    default:
        return now.blocks;
    }
}

static const char *const kind_phrases[] = {[LEAK_DEFINITE] = "definitely lost",
                                           [LEAK_INDIRECT] = "indirectly lost",
                                           [LEAK_POSSIBLE] = "possibly lost",
                                           [LEAK_REACHABLE] = "still reachable"};

static void write_record(size_t index, const struct loss_record *loss, enum leak_delta delta)
{
    const struct record *record = &records.items[index];
    struct losses now = record->now, before = record->before;
    struct text text = {0};
    add_number(&text, all_bytes(now), all_bytes(before), delta);
    if (now.indirect_bytes) {
        text_add(&text, " (");
        add_number(&text, now.bytes, before.bytes, delta);
        text_add(&text, " direct, ");
        add_number(&text, now.indirect_bytes, before.indirect_bytes, delta);
        text_add(&text, " indirect)");
    }
    text_add(&text, " bytes in ");
    add_number(&text, now.blocks, before.blocks, delta);
    report_loss(loss, "%s blocks are %s in %sloss record %s of %s", text.chars, kind_phrases[record->kind],
                delta != LEAKS_ALL && !before.blocks ? "new " : "", WITH_COMMAS(index + 1),
                WITH_COMMAS(records.count));
    text_free(&text);
}

static struct loss_record loss_of(const struct record *record)
{
    return (struct loss_record){.kind = record->kind,
                                .stack = record->stack,
                                .bytes = all_bytes(record->now),
                                .blocks = record->now.blocks};
}

/* The index from which no more than `limit` records are shown. */
static size_t first_shown(enum leak_delta delta, size_t limit)
{
    size_t index = records.count;
    for (; index && limit; index--) {
        const struct record *record = &records.items[index - 1];
        limit -= is_selected(record, delta) && options.show_leak_kinds >> record->kind & 1;
    }
    return index;
}

static void report_record(size_t index, enum leak_check depth, enum leak_delta delta)
{
    const struct record *record = &records.items[index];
    bool is_listed = depth == LEAK_CHECK_FULL && is_selected(record, delta);
    struct loss_record loss = loss_of(record);
    loss.is_error = is_listed && options.errors_for_leak_kinds >> record->kind & 1;
    if (report_count_loss(&loss)) {
        add_amount(&totals.suppressed, record->now.bytes, record->now.blocks);
        return;
    }
    add_amount(&totals.kinds[record->kind], record->now.bytes, record->now.blocks);
    for (int i = 0; i < HEURISTIC_COUNT; i++)
        add_amount(&totals.by_heuristic[i], record->by_heuristic[i].bytes, record->by_heuristic[i].blocks);
    if (options.xtree_leak)
        xtree_note_loss(record->stack, record->kind, record->now.bytes, record->now.indirect_bytes,
                        record->now.blocks);
    else if (is_listed && options.show_leak_kinds >> record->kind & 1)
        write_record(index, &loss, delta);
}

/* --- The summary. --- */

static void add_amount_line(struct text *text, struct amount now, struct amount before, enum leak_delta delta)
{
    add_number(text, now.bytes, before.bytes, delta);
    text_add(text, " bytes in ");
    add_number(text, now.blocks, before.blocks, delta);
    text_add(text, " blocks\n");
}

static void add_heuristic_lines(struct text *text, enum leak_delta delta)
{
    const char *heading = "                      of which reachable via heuristic:\n";
    for (int i = 0; i < HEURISTIC_COUNT; i++) {
        if (!totals.by_heuristic[i].blocks && !previous_totals.by_heuristic[i].blocks)
            continue;
        text_format(text, "%s                        %-19s: ", heading, leak_heuristic_names[i]);
        add_amount_line(text, totals.by_heuristic[i], previous_totals.by_heuristic[i], delta);
        heading = "";
    }
}

static void log_summary(enum leak_check depth, enum leak_delta delta)
{
    struct text text = {0};
    uint64_t blocks = 0;
    text_add(&text, "LEAK SUMMARY:\n");
    for (int kind = 0; kind < LEAK_KIND_COUNT; kind++) {
        text_format(&text, "%18s: ", kind_phrases[kind]);
        add_amount_line(&text, totals.kinds[kind], previous_totals.kinds[kind], delta);
        blocks += totals.kinds[kind].blocks;
    }
    add_heuristic_lines(&text, delta);
    text_format(&text, "%18s: ", "suppressed");
    add_amount_line(&text, totals.suppressed, previous_totals.suppressed, delta);
    if (totals.runtime.blocks) {
        text_format(&text, "%18s: ", "the runtime's own");
        add_amount_line(&text, totals.runtime, previous_totals.runtime, delta);
    }
    if (depth != LEAK_CHECK_FULL && blocks)
        text_format(&text, "%s to see details of leaked memory\n",
                    log_is_captured() ? "Give 'full' to leak_check" : "Rerun with --leak-check=full");
    if (depth == LEAK_CHECK_FULL && totals.kinds[LEAK_REACHABLE].blocks &&
        !(options.show_leak_kinds >> LEAK_REACHABLE & 1))
        text_format(&text,
                    "Reachable blocks (those to which a pointer was found) are not shown.\nTo see them, %s\n",
                    log_is_captured() ? "add 'reachable any' args to leak_check"
                                      : "rerun with: --leak-check=full --show-leak-kinds=all");
    log_line("%s", text.chars);
    text_free(&text);
}

static void report_totals(void)
{
    static const char *const groups[] = {"definitely_lost", "indirectly_lost", "possibly_lost",
                                         "still_reachable", "suppressed"};
    struct report_figure figures[2 * COUNT_OF(groups)];
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        struct amount amount = i < LEAK_KIND_COUNT ? totals.kinds[i] : totals.suppressed;
        figures[2 * i] = (struct report_figure){groups[i], "bytes", amount.bytes};
        figures[2 * i + 1] = (struct report_figure){groups[i], "blocks", amount.blocks};
    }
    report_figures("leak_summary", figures, COUNT_OF(figures));
}

void leaks_check_largest(enum leak_check depth, enum leak_delta delta, size_t limit)
{
    last_heuristics = options.leak_check_heuristics;
    previous_totals = totals;
    totals = (struct leak_totals){0};
    report_leak_search();
    age_records();
    size_t block_count = leak_search(add_verdict);
    map_clear(&record_of_key);
    report_fact("all_heap_blocks_freed", !block_count);
    if (block_count) {
        ARRAY_SORT(&records, compare_records);
        for (size_t i = 0, first = first_shown(delta, limit); i < records.count; i++)
            report_record(i, i < first ? LEAK_CHECK_SUMMARY : depth, delta);
        report_totals();
    }
    if (options.xtree_leak)
        xtree_write_leaks();
    if (!report_wants_summaries())
        return;
    if (block_count)
        log_summary(depth, delta);
    else
        log_line("All heap blocks were freed -- no leaks are possible\n");
}

void leaks_check(enum leak_check depth, enum leak_delta delta)
{
    leaks_check_largest(depth, delta, SIZE_MAX);
}

/* --- The records of the last check. --- */

size_t leaks_record_count(void)
{
    return records.count;
}

void leaks_write_record(size_t number)
{
    struct loss_record loss = loss_of(&records.items[number - 1]);
    write_record(number - 1, &loss, LEAKS_ALL);
}

void leaks_search_again(void (*give)(const struct verdict *))
{
    unsigned heuristics = options.leak_check_heuristics;
    options.leak_check_heuristics = last_heuristics;
    for (size_t i = 0; i < records.count; i++)
        map_put(&record_of_key, records.items[i].key, i + 1);
    leak_search(give);
    map_clear(&record_of_key);
    options.leak_check_heuristics = heuristics;
}

size_t leaks_record_of(const struct verdict *verdict)
{
    return map_get(&record_of_key, key_of(verdict->stack, verdict->kind));
}
