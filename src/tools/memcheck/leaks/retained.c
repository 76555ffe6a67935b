#include "tools/memcheck/leaks/retained.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "runtimes/collections.h"
#include "runtimes/runtime.h"

/* Objects with no type, as libgc's are, can only be counted by the stack that made them. */
DEFINE_LOCK(lock, RANK_LEAF)
static retained_list untyped;
static struct map untyped_positions; /* a stack, to its position plus 1 */

static void count_untyped(const struct managed_object *object, int sign)
{
    if (object->type)
        return;
    lock_take(&lock);
    size_t position = map_get(&untyped_positions, object->allocated_at);
    if (!position) {
        ARRAY_PUSH(&untyped, (struct retained){.allocated_at = object->allocated_at});
        map_put(&untyped_positions, object->allocated_at, position = untyped.count);
    }
    untyped.items[position - 1].objects += sign;
    untyped.items[position - 1].bytes += sign * object->size;
    lock_release(&lock);
}

static void note_allocated(const struct managed_object *object)
{
    count_untyped(object, 1);
}

static void note_reclaimed(const struct managed_object *object)
{
    count_untyped(object, -1);
}

void retained_init(void)
{
    if (options.leak_check != LEAK_CHECK_FULL || !(report_wants_summaries() || options.json.file))
        return;
    heap_listener.allocated = note_allocated;
    heap_listener.reclaimed = note_reclaimed;
    heap_listener.asks_what_is_retained = true;
}

/* A collection that the program did not make would be a stranger in its trace. */
void retained_exiting(void)
{
    if (untyped.count && !options.gc_trace)
        runtimes_collect();
}

static int compare_sizes(const void *left, const void *right)
{
    const struct retained *a = left, *b = right;
    return a->bytes != b->bytes ? ORDER_OF(b->bytes, a->bytes) : ORDER_OF(a->allocated_at, b->allocated_at);
}

static void summarise_roots(const retained_list *groups)
{
    retained_list sums = {0};
    struct map positions = {0};
    for (const struct retained *group = groups->items; group < groups->items + groups->count; group++) {
        const char *root = group->root ? group->root : "libgc's heap";
        size_t position = map_get(&positions, (uint64_t)root);
        if (!position) {
            ARRAY_PUSH(&sums, (struct retained){.root = root});
            map_put(&positions, (uint64_t)root, position = sums.count);
        }
        INVARIANT(sums.items);
        sums.items[position - 1].objects += group->objects;
        sums.items[position - 1].bytes += group->bytes;
    }
    INVARIANT(sums.items);
    ARRAY_SORT(&sums, compare_sizes);
    log_line("MANAGED HEAP: what the program still retains (this is no error)");
    for (const struct retained *sum = sums.items; sum < sums.items + sums.count; sum++)
        log_line("   %s holds %s bytes in %s object%s", sum->root, WITH_COMMAS(sum->bytes),
                 WITH_COMMAS(sum->objects), plural_s(sum->objects));
    log_line("%s", "");
    free(sums.items);
    map_clear(&positions);
}

static void write_group(const struct retained *group, const char *growth)
{
    log_line("%s%s bytes in %s object%s%s%s, allocated", WITH_COMMAS(group->bytes), growth,
             WITH_COMMAS(group->objects), plural_s(group->objects), group->type ? " of type " : "",
             group->type ? group->type : "");
    report_stack(group->allocated_at);
    if (group->path)
        log_line(" Retained by %s", group->path);
    log_line("%s", "");
}

enum { GROUPS_SHOWN = 50 };

/* The largest first. */
static retained_list find_groups(bool scans_stacks)
{
    retained_list groups = {0};
    for (size_t i = 0; i < untyped.count; i++)
        if (untyped.items[i].objects)
            ARRAY_PUSH(&groups, untyped.items[i]);
    runtimes_find_retained(&groups, scans_stacks);
    ARRAY_SORT(&groups, compare_sizes);
    return groups;
}

void retained_report(bool was_killed)
{
    if (!heap_listener.asks_what_is_retained)
        return;
    retained_list groups = find_groups(was_killed);
    if (!groups.count)
        return;
    if (report_wants_summaries()) {
        size_t shown = options.verbosity > 1 ? groups.count : MIN(groups.count, GROUPS_SHOWN);
        summarise_roots(&groups);
        for (size_t i = 0; i < shown; i++)
            write_group(&groups.items[i], "");
        if (shown < groups.count)
            log_line("For %s smaller groups, rerun with: -v\n", WITH_COMMAS(groups.count - shown));
    }
    for (size_t i = 0; i < groups.count; i++) {
        report_retained(&groups.items[i]);
        free(groups.items[i].path);
    }
    free(groups.items);
}

/* --- While the program runs. --- */

bool retained_needs_collection(void)
{
    return untyped.count;
}

static uint64_t key_of(const struct retained *group)
{
    uint64_t names =
        hash_word(hash_string(group->type ? group->type : "")) ^ hash_string(group->root ? group->root : "");
    return hash_word(names + group->allocated_at) | 1;
}

/* " (+12)". The caller frees it. */
static char *growth_of(uint64_t now, uint64_t before)
{
    return format_string(" (%c%s)", now < before ? '-' : '+',
                         WITH_COMMAS(now < before ? before - now : now - before));
}

bool retained_show_growth(void)
{
    static struct map last_bytes; /* by key_of */
    static uint64_t last_total;
    if (!heap_listener.asks_what_is_retained)
        return false;
    retained_list groups = find_groups(true);
    struct map bytes = {0};
    uint64_t total = 0;
    if (groups.count)
        summarise_roots(&groups);
    for (size_t i = 0; i < groups.count; i++) {
        const struct retained *group = &groups.items[i];
        uint64_t before = map_get(&last_bytes, key_of(group));
        char *growth = growth_of(group->bytes, before);
        if (i < GROUPS_SHOWN || (last_total && group->bytes > before))
            write_group(group, growth);
        if (group->bytes)
            map_put(&bytes, key_of(group), group->bytes);
        total += group->bytes;
        free(growth);
        free(group->path);
    }
    char *growth = growth_of(total, last_total);
    log_line("The program retains %s%s bytes.", WITH_COMMAS(total), growth);
    free(growth);
    free(groups.items);
    map_clear(&last_bytes);
    last_bytes = bytes;
    last_total = total;
    return true;
}
