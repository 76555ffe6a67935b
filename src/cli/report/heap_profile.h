/* What a Massif file holds. */
#pragma once

#include "cli/report/tree.h"

enum snapshot_kind { SNAPSHOT_EMPTY, SNAPSHOT_DETAILED, SNAPSHOT_PEAK };

struct snapshot {
    uint64_t number, time, heap, extra, stacks;
    enum snapshot_kind kind;
    struct tree tree; /* unless it is empty */
};

struct heap_profile {
    const char *path, *description, *command;
    const char *time_unit;
    ARRAY(struct snapshot) snapshots; /* at least one */
    /* The one that is marked as the peak, else the largest with a tree, else the largest. */
    struct snapshot peak;
};
typedef ARRAY(struct heap_profile) heap_profile_list;

static inline uint64_t snapshot_total(const struct snapshot *snapshot)
{
    return snapshot->heap + snapshot->extra + snapshot->stacks;
}

void heap_profile_find_peak(struct heap_profile *profile);

/* As if the processes had started together. Its `peak` is the sum of theirs, which need not coincide, and its
 * snapshots have no trees. Ends the run if the time units differ. */
struct heap_profile heap_profiles_merge(const heap_profile_list *profiles);

/* `after` less `before`. */
struct tree snapshots_subtract(const struct snapshot *before, const struct snapshot *after);
