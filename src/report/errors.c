/* Folds, suppresses and counts errors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "report/writer.h"

enum { FOLDED_FRAMES = 4, CONTEXT_LIMIT = 1000, ERROR_LIMIT = 10000000 };

static const struct error_kind leak_kinds[] = {
    [LEAK_DEFINITE] = {"Leak_DefinitelyLost", "Memcheck:Leak", false},
    [LEAK_INDIRECT] = {"Leak_IndirectlyLost", "Memcheck:Leak", false},
    [LEAK_POSSIBLE] = {"Leak_PossiblyLost", "Memcheck:Leak", false},
    [LEAK_REACHABLE] = {"Leak_StillReachable", "Memcheck:Leak", false},
};

static struct summary totals;
static uint64_t occurrences;
/* Errors by the hash of their key. The first is a cache of the second, which holds the top frames only. */
static struct map by_whole_stack, by_top_frames;
static PER_THREAD int disabled;
static const struct error *last_shown;
static _Atomic unsigned shown_count;
void (*error_shown_hook)(unsigned shown);

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return hash_word(hash_word(hash + 1) ^ word) | 1;
}

static struct suppression_subject subject_of(const struct error_key *key, int leak_kind)
{
    const char *name = key->kind->suppression, *colon = strchr(name, ':');
    struct suppression_subject subject = {.extra = key->extra, .leak_kind = leak_kind, .stack = key->stack};
    snprintf(subject.tool, sizeof subject.tool, "%.*s", (int)(colon - name), name);
    snprintf(subject.kind, sizeof subject.kind, "%s%.0u", colon + 1, key->size);
    return subject;
}

static void use(struct suppression *suppression)
{
    if (!suppression->uses++)
        ARRAY_PUSH(&totals.used, suppression);
    suppression->last_used = occurrences;
}

static void count(struct error *error)
{
    error->count++;
    error->last_seen = ++occurrences;
    if (error->suppressed_by) {
        use(error->suppressed_by);
        totals.suppressed++;
    } else {
        totals.errors++;
    }
}

/* The suppression is part of the identity, so that a suppressed error never hides one from another caller. */
static struct error *find_or_make(const struct error_key *key, uint64_t hash)
{
    struct suppression_subject subject = subject_of(key, -1);
    struct suppression *suppression = suppressions_find(&subject);
    size_t depth = 0;
    const code_ref *frames = key->stack ? trace_frames(key->stack, &depth) : NULL;
    for (size_t i = 0; i < MIN(depth, FOLDED_FRAMES); i++)
        hash = mix(hash, frames[i]);
    hash = mix(hash, (uint64_t)suppression);
    struct error *error = (struct error *)map_get(&by_top_frames, hash);
    if (error)
        return error;

    error = allocate(sizeof *error);
    *error = (struct error){.id = occurrences,
                            .kind = key->kind,
                            .subject = subject,
                            .suppressed_by = suppression,
                            .thread = *reporting_thread()};
    error->subject.extra = key->extra ? copy_string(key->extra) : NULL;
    map_put(&by_top_frames, hash, (uint64_t)error);
    ARRAY_PUSH(&totals.seen, error);
    ++*(suppression ? &totals.suppressed_contexts : &totals.contexts);
    return error;
}

static bool is_past_limit(void)
{
    static bool has_said;
    static unsigned shown; /* loss records are apart from this */
    shown++;
    if (!options.error_limit || options.xml || (shown <= CONTEXT_LIMIT && totals.errors <= ERROR_LIMIT))
        return false;
    if (!has_said)
        log_line("More than %d %s errors detected. The rest are counted but not shown.\n"
                 "Rerun with --error-limit=no to see them.\n",
                 shown > CONTEXT_LIMIT ? CONTEXT_LIMIT : ERROR_LIMIT,
                 shown > CONTEXT_LIMIT ? "different" : "total");
    return has_said = true;
}

struct error *error_begin(const struct error_key *key)
{
    if (disabled > 0)
        return NULL;
    uint64_t hash = mix(mix((uint64_t)key->kind + ((uint64_t)key->size << 48), key->detail),
                        key->extra ? hash_string(key->extra) : 0);
    uint64_t whole = mix(hash, key->stack);
    report_lock();
    struct error *error = (struct error *)map_get(&by_whole_stack, whole);
    if (UNLIKELY(!error)) {
        error = find_or_make(key, hash);
        map_put(&by_whole_stack, whole, (uint64_t)error);
    }
    count(error);
    bool is_wanted = error->count == 1 &&
                     (error->suppressed_by ? options.show_error_list == EXTENT_ALL : !is_past_limit());
    report_unlock();
    return is_wanted ? error : NULL;
}

void error_headline(struct error *error, const char *format, ...)
{
    struct text headline = {0};
    TEXT_FORMAT_REST(&headline, format);
    error->headline = headline.chars;
}

void error_note(struct error *error, const char *format, ...)
{
    struct text note = {0};
    TEXT_FORMAT_REST(&note, format);
    ARRAY_PUSH(&error->parts, (struct error_part){.note = note.chars});
}

void error_stack(struct error *error, trace_id stack)
{
    if (stack)
        ARRAY_PUSH(&error->parts, (struct error_part){.stack = stack});
}

void error_code_address(struct error *error, guest_addr address)
{
    ARRAY_PUSH(&error->parts, (struct error_part){.address = symbols_ref(address)});
}

frame_list part_stack(const struct error_part *part)
{
    return part->stack ? stack_shown_of(part->stack) : stack_shown(&part->address, 1);
}

void error_descriptor(struct error *error, int fd, const char *path)
{
    error->has_descriptor = true;
    error->fd = fd;
    error->path = path ? copy_string(path) : NULL;
}

void error_end(struct error *error)
{
    INVARIANT(error->headline);
    report_lock();
    error->is_described = true;
    unsigned number = 0;
    if (!error->suppressed_by) {
        write_error(error, true);
        last_shown = error;
        number = ++shown_count;
    }
    report_unlock();
    if (number && error_shown_hook)
        error_shown_hook(number);
}

unsigned report_errors_shown(void)
{
    return shown_count;
}

void report_last_error(void)
{
    report_lock();
    if (last_shown)
        write_error_text(last_shown);
    else
        log_line("No errors yet reported");
    report_unlock();
}

void report_leak_search(void)
{
    report_lock();
    for (size_t i = 0; i < totals.used.count; i++)
        totals.used.items[i]->leaked_bytes = totals.used.items[i]->leaked_blocks = 0;
    report_unlock();
}

static struct suppression_subject subject_of_loss(const struct loss_record *record)
{
    return subject_of(&(struct error_key){.kind = &leak_kinds[record->kind], .stack = record->stack},
                      record->kind);
}

bool report_count_loss(const struct loss_record *record)
{
    struct suppression_subject subject = subject_of_loss(record);
    report_lock();
    struct suppression *suppression = suppressions_find(&subject);
    if (suppression) {
        occurrences++;
        use(suppression);
        suppression->leaked_bytes += record->bytes;
        suppression->leaked_blocks += record->blocks;
    }
    *(suppression ? &totals.suppressed : &totals.errors) += record->is_error;
    *(suppression ? &totals.suppressed_contexts : &totals.contexts) += record->is_error;
    report_unlock();
    return suppression;
}

void report_loss(const struct loss_record *record, const char *format, ...)
{
    struct text headline = {0};
    TEXT_FORMAT_REST(&headline, format);
    struct error error = {.kind = &leak_kinds[record->kind],
                          .subject = subject_of_loss(record),
                          .thread = *reporting_thread(),
                          .headline = headline.chars,
                          .loss = record};
    report_lock();
    error.id = occurrences++;
    write_error(&error, record->is_error);
    report_unlock();
    text_free(&headline);
}

static int latest_seen_first(const void *left, const void *right)
{
    uint64_t a = (*(struct error *const *)left)->last_seen, b = (*(struct error *const *)right)->last_seen;
    return ORDER_OF(b, a);
}

static int latest_used_first(const void *left, const void *right)
{
    uint64_t a = (*(struct suppression *const *)left)->last_used,
             b = (*(struct suppression *const *)right)->last_used;
    return ORDER_OF(b, a);
}

const struct summary *errors_summarize(void)
{
    ARRAY_SORT(&totals.seen, latest_seen_first);
    ARRAY_SORT(&totals.used, latest_used_first);
    return &totals;
}

uint64_t report_error_count(void)
{
    report_lock();
    uint64_t errors = totals.errors;
    report_unlock();
    return errors;
}

void report_disable_errors(int change)
{
    disabled = MAX(disabled + change, 0);
}
