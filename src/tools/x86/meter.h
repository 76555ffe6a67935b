/* An instrumenter for profilers. It counts each thread's instructions, and watches its stack pointer. */
#pragma once

#include "translate/translate.h"

/* The counts are spread, so that an addition seldom waits for the one before it. */
enum { METER_COUNTERS = 8 };

struct meter {
    uint64_t counters[METER_COUNTERS];
    guest_addr lowest_sp, highest_sp; /* inclusive; the tool sets them */
};

extern PER_THREAD struct meter meter;

/* `left_bounds` is called when rsp has left the thread's bounds, with vcpu.cpu exact, at the next instruction
 * that has no use for the flags. It is NULL for no watch. Returns NULL if there is nothing to do. */
const struct instrumenter *meter_instrumenter(bool counts_instructions, void (*left_bounds)(void));

/* A straight run of instructions is counted at once, and a repeated string instruction as one. */
static inline uint64_t meter_instructions(const struct meter *of)
{
    uint64_t sum = 0;
#pragma GCC unroll METER_COUNTERS
    for (int i = 0; i < METER_COUNTERS; i++)
        sum += *(const volatile uint64_t *)&of->counters[i]; /* a vector load would wait for the stores */
    return sum;
}
