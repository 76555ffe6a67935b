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
/* The same, showing no more than `limit` records. */
void leaks_check_largest(enum leak_check depth, enum leak_delta delta, size_t limit);
struct leak_totals leaks_last_totals(void);

/* --- The records of the last check, numbered from 1. --- */

struct verdict;

size_t leaks_record_count(void);
void leaks_write_record(size_t number);
/* Searches as that check did, and changes no record. */
void leaks_search_again(void (*give)(const struct verdict *));
/* During that search: 0 if the block fits no record. */
size_t leaks_record_of(const struct verdict *verdict);
