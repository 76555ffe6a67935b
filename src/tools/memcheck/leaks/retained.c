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
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : (a->allocated_at > b->allocated_at) - (a->allocated_at < b->allocated_at);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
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
    qsort(sums.items, sums.count, sizeof *sums.items, compare_sizes);
    log_line("MANAGED HEAP: what the program still retains (this is no error)");
    for (const struct retained *sum = sums.items; sum < sums.items + sums.count; sum++)
        log_line("   %s holds %s bytes in %s object%s", sum->root, WITH_COMMAS(sum->bytes),
                 WITH_COMMAS(sum->objects), plural(sum->objects));
    log_line("%s", "");
    free(sums.items);
    map_clear(&positions);
}

static void write_group(const struct retained *group)
{
    log_line("%s bytes in %s object%s%s%s, allocated", WITH_COMMAS(group->bytes), WITH_COMMAS(group->objects),
             plural(group->objects), group->type ? " of type " : "", group->type ? group->type : "");
    report_stack(group->allocated_at);
    if (group->path)
        log_line(" Retained by %s", group->path);
    log_line("%s", "");
}

void retained_report(bool was_killed)
{
    enum { GROUPS_SHOWN = 50 };
    if (!heap_listener.asks_what_is_retained)
        return;
    retained_list groups = {0};
    for (size_t i = 0; i < untyped.count; i++)
        if (untyped.items[i].objects)
            ARRAY_PUSH(&groups, untyped.items[i]);
    runtimes_find_retained(&groups, was_killed);
    if (!groups.count)
        return;
    qsort(groups.items, groups.count, sizeof *groups.items, compare_sizes);
    if (report_wants_summaries()) {
        size_t shown = options.verbosity > 1 ? groups.count : MIN(groups.count, GROUPS_SHOWN);
        summarise_roots(&groups);
        for (size_t i = 0; i < shown; i++)
            write_group(&groups.items[i]);
        if (shown < groups.count)
            log_line("For %s smaller groups, rerun with: -v\n", WITH_COMMAS(groups.count - shown));
    }
    for (size_t i = 0; i < groups.count; i++) {
        report_retained(&groups.items[i]);
        free(groups.items[i].path);
    }
    free(groups.items);
}
