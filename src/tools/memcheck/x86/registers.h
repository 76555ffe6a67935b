/* The undefined bits of a thread's registers. They are exact at every instruction boundary, so code outside
 * the cache may read and change them freely. */
#pragma once

#include "tools/memcheck/shadow.h"
#include "x86/cpu.h"

enum { LANE_BYTES = 4, LANE_COUNT = VECTOR_BYTES / LANE_BYTES };

/* A comparison may decide a condition that combines flags, and yet leave each of them undefined. The note
 * holds only while the flags and their shadow are still as it records them. */
struct decided_conditions {
    uint16_t flags, undefined;
    uint8_t conditions; /* a bit for each condition code, halved */
};

struct register_shadow {
    _Alignas(64) uint8_t vector[VECTOR_COUNT][VECTOR_BYTES];
    uint64_t gpr[GPR_COUNT]; /* that of rsp is always 0 */
    uint64_t flags;          /* among STATUS_FLAGS */
    uint64_t mask[MASK_COUNT];
    /* 0: the lane is defined, whatever `vector` holds. 0xff: `vector` has its bits, which may still be 0. */
    uint8_t lane_tracked[VECTOR_COUNT][LANE_COUNT];
    /* Non-zero if any lane above the low 128 bits of registers 0 to 15 may be tracked. */
    uint8_t uppers_tracked;
    /* Zero only if all of `x87` and `x87_conditions` are. */
    uint8_t x87_tracked;
    uint16_t x87_conditions; /* C0 to C3, placed as in the status word */
    struct decided_conditions decided;
    uint8_t x87[8][16]; /* by physical register; MMX uses the low 8 bytes */

    /* Kept under --track-origins only. */
    origin_id gpr_origin[GPR_COUNT], flags_origin, mask_origin[MASK_COUNT], x87_origin[8],
        x87_conditions_origin;
    origin_id lane_origin[VECTOR_COUNT][LANE_COUNT];
};

extern PER_THREAD struct register_shadow register_shadow;
