/* The simulated caches and branch predictors. Each thread has its own, as on a core of its own, but for the
 * last-level cache, which all share with no care for races. Caches are LRU and allocate on a write.
 *
 * Translated code tests whether a line is the most recent of its set, in which case nothing changes, and
 * calls here only if it is not. */
#pragma once

#include "base/text.h"
#include "tools/callgrind/recorder.h"

enum cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_COUNT };
enum { MOST_RECENT_SLOTS = 256, PREDICTOR_COUNTERS = 1 << 14, PREDICTED_TARGETS = 1 << 9 };

struct geometry {
    unsigned line_shift, ways;
    uint64_t set_mask;
    unsigned recent_mask; /* of the slots in use, each of which serves one set or several */
};

extern struct geometry geometries[CACHE_COUNT];

struct predictors {
    uint32_t history;
    uint8_t counters[PREDICTOR_COUNTERS];
    guest_addr targets[PREDICTED_TARGETS];
};

struct simulator {
    /* Translated code sets these before a call. */
    guest_addr address;
    uint32_t instruction;
    uint32_t access; /* its size, and 2^16 times READS or WRITES */
    bool taken;

    uint64_t *tags[CACHE_COUNT]; /* each set's lines plus 1, the most recent first */
    struct predictors *predictors;
    uint64_t recent_data[MOST_RECENT_SLOTS]; /* lines */
    uint32_t recent_code[MOST_RECENT_SLOTS]; /* as recent_code_tag gives them */
};

extern PER_THREAD struct simulator simulator;

LIGHT_INLINE uint32_t recent_code_tag(uint64_t line)
{
    return (line >> __builtin_ctz(geometries[CACHE_I1].recent_mask + 1)) + 1;
}

/* --- simulator.c --- */

/* Ends the run with one line if a cache cannot be simulated. */
void simulator_init(void);
void simulator_start(void);
void simulator_end(void);
/* Empties the calling thread's caches, and the shared one too if asked. */
void simulator_reset(bool shared_too);
/* "32768 B, 64 B, 8-way associative", or nothing if caches are not simulated. */
void simulator_describe(struct text *out, enum cache_level level);

/* --- light_simulator.c --- */

LIGHT void simulate_fetch(void);
LIGHT void simulate_data(void);
/* The instruction is a conditional branch, and `taken` is set. */
LIGHT void simulate_branch(void);
/* It is an indirect jump or call, to `address`. */
LIGHT void simulate_indirect(void);
