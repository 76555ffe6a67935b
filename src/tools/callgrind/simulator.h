/* The simulated caches and branch predictors. Each thread has its own, as on a core of its own, but for the
 * last-level cache, which all share with no care for races. Caches are LRU and allocate on a write.
 *
 * A first-level cache has an index, a direct-mapped table that lists nearly all its lines. Translated code
 * finds a line there and notes the time of its use. It calls here only for one that is not listed. */
#pragma once

#include "base/text.h"
#include "tools/callgrind/recorder.h"

enum cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_COUNT };
enum { PREDICTOR_COUNTERS = 1 << 14, PREDICTED_TARGETS = 1 << 9 };

struct geometry {
    unsigned line_shift, ways;
    uint64_t set_mask;
    unsigned index_bits;
};

/* Time advances this much for each instruction of a run, at the run's start. Its accesses lie in between. */
enum { TICKS_PER_INSTRUCTION = 4 };

/* An entry of an index. */
struct line_use {
    uint64_t line;
    uint64_t time;
};

/* A first-level cache. A line whose entry another has taken is kept in a spare one of its way. */
struct first_level {
    struct line_use *index;
    struct line_use **ways;  /* by set and way: the entry, which is blank if the way is empty */
    struct line_use *spares; /* the same */
    uint32_t *unlisted;      /* by set: how many of its ways use their spares */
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

    uint64_t time;
    struct first_level caches[CACHE_LL];
    struct predictors *predictors;
};

extern PER_THREAD struct simulator simulator;
/* Lines plus 1. The most recent of each set come first, close together, and then each set's others in order.
 */
extern uint64_t *last_level_tags;

/* Neighbouring lines have neighbouring entries, but the stride is irregular, so that arrays a power of two
 * apart do not meet. The entry is the top bits of a line's 32-bit product with this. */
LIGHT_INLINE uint32_t index_factor(enum cache_level level)
{
    return 0x87e9a3b1U >> (geometries[level].index_bits - 1);
}

LIGHT_INLINE uint32_t index_position(enum cache_level level, uint64_t line)
{
    return (uint32_t)line * index_factor(level) >> (32 - geometries[level].index_bits);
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
