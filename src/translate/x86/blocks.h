/* Making blocks. Needs the cache's lock. */
#pragma once

#include "translate/x86/plan.h"

struct translation_counts {
    uint64_t made[FIRST_EXIT]; /* by enum transfer */
    uint64_t versions;         /* blocks for a state other than 0 */
    uint64_t instructions;
    uint64_t run[2]; /* instructions run in state 0 and in any other; counted only under `count_runs` */
    bool count_runs;
};
extern struct translation_counts translation_counts;

/* The block for a key that has none, or one that may stand in for it. */
struct block *make_block(struct destination_key key, const struct code_region *region);

/* For an exit that is taken with something borrowed, or is a TO_DETOUR: the code that it alone leads to. */
struct block *make_private_block(const struct exit *exit, const struct code_region *region);
