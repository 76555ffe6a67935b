/* The leak check: sorts the live blocks into loss records and reports them. Other threads must be stopped. */
#pragma once

#include "base/options.h"

struct amount {
    uint64_t bytes, blocks;
};

/* Which records to show, against the previous check. In the order of the client requests. */
enum leak_delta { LEAKS_ALL, LEAKS_INCREASED, LEAKS_CHANGED, LEAKS_NEW, LEAK_DELTA_COUNT };

struct leak_totals {
    struct amount kinds[LEAK_KIND_COUNT], suppressed;
    struct amount runtime; /* what a managed runtime allocated for itself, of whatever kind */
    struct amount by_heuristic[HEURISTIC_COUNT]; /* parts of kinds[LEAK_REACHABLE] */
};

void leaks_check(enum leak_check depth, enum leak_delta delta);
struct leak_totals leaks_last_totals(void);
