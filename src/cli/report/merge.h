/* The distinct errors of all the processes read so far, in the order in which they were first seen.
 *
 * Two errors are the same if they have the same kind, the same headline apart from addresses and amounts,
 * and the same place. The place is the innermost four calls, as when a checker folds repeats within one
 * process; for a leak it is the whole stack. Nothing in that depends on where an object was loaded or built.
 */
#pragma once

#include "cli/report/call_profile.h"
#include "cli/report/heap_profile.h"

struct hit {
    const struct process *process;
    uint64_t count;
};

struct distinct_error {
    struct error error;   /* the first one seen, or the largest leak */
    const char *identity; /* the same in every run */
    uint64_t count;
    ARRAY(struct hit) hits;
};

struct merged {
    ARRAY(struct distinct_error) errors;
    ARRAY(const struct process *) processes;
    size_t processes_with_errors;
    heap_profile_list heap_profiles;
    /* The first is the sum of all, unless they are compared. */
    struct call_profile call_profiles[2];
    bool reads_second;
    ARRAY(struct site) sites;
    ARRAY(struct retained) retained;
    struct map positions; /* an identity, to its position in `errors` plus 1 */
};

/* Takes over all that the process holds. */
void merge_process(struct merged *merged, struct process *process);
