#include "cli/report/heap_profile.h"

#include <err.h>
#include <stdlib.h>

void heap_profile_find_peak(struct heap_profile *profile)
{
    const struct snapshot *best = profile->snapshots.items;
    for (const struct snapshot *other = best; other < profile->snapshots.items + profile->snapshots.count;
         other++)
        if (other->kind != best->kind ? other->kind > best->kind
                                      : snapshot_total(other) > snapshot_total(best))
            best = other;
    profile->peak = *best;
}

/* The sums wrap, so they can hold a change of either sign. */
static void add_figures(struct snapshot *sum, const struct snapshot *part, int sign)
{
    sum->heap += sign * part->heap;
    sum->extra += sign * part->extra;
    sum->stacks += sign * part->stacks;
}

static int compare_times(const void *left, const void *right)
{
    const struct snapshot *a = left, *b = right;
    return a->time != b->time ? ORDER_OF(a->time, b->time) : ORDER_OF(a->number, b->number);
}

/* Adds each step of the profile as a change, and a last one that takes all away after its end. */
static void add_changes(struct heap_profile *sum, const struct heap_profile *profile)
{
    struct snapshot previous = {0};
    for (size_t i = 0; i <= profile->snapshots.count; i++) {
        struct snapshot next = i < profile->snapshots.count ? profile->snapshots.items[i]
                                                            : (struct snapshot){.time = previous.time + 1};
        struct snapshot change = {.number = sum->snapshots.count, .time = next.time};
        add_figures(&change, &next, 1);
        add_figures(&change, &previous, -1);
        ARRAY_PUSH(&sum->snapshots, change);
        previous = next;
    }
}

static const struct tree *tree_of(const struct snapshot *snapshot)
{
    static struct tree none;
    none.label = intern_string("(no detailed snapshot)");
    return snapshot->kind == SNAPSHOT_EMPTY ? &none : &snapshot->tree;
}

struct heap_profile heap_profiles_merge(const heap_profile_list *profiles)
{
    const struct heap_profile *first = profiles->items;
    struct heap_profile sum = {.path = intern_format("%zu profiles together", profiles->count),
                               .command = first->command,
                               .time_unit = first->time_unit,
                               .peak.kind = SNAPSHOT_PEAK};
    const struct tree **trees = allocate(profiles->count * sizeof(const struct tree *));
    for (size_t i = 0; i < profiles->count; i++) {
        const struct heap_profile *profile = &profiles->items[i];
        if (profile->time_unit != first->time_unit)
            errx(1, "cannot merge %s, whose time unit is %s, with %s, whose unit is %s", profile->path,
                 profile->time_unit, first->path, first->time_unit);
        add_changes(&sum, profile);
        add_figures(&sum.peak, &profile->peak, 1);
        trees[i] = tree_of(&profile->peak);
    }
    sum.peak.tree = tree_sum(trees, profiles->count, profiles->count);
    free((void *)trees);
    INVARIANT(sum.snapshots.count);
    ARRAY_SORT(&sum.snapshots, compare_times);
    sum.snapshots.count--;
    for (size_t i = 0; i < sum.snapshots.count; i++) {
        sum.snapshots.items[i].number = i;
        if (i)
            add_figures(&sum.snapshots.items[i], &sum.snapshots.items[i - 1], 1);
    }
    return sum;
}

struct tree snapshots_subtract(const struct snapshot *before, const struct snapshot *after)
{
    return tree_sum((const struct tree *[]){tree_of(after), tree_of(before)}, 2, 1);
}
