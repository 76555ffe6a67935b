/* Who owns which addresses. All bounds are [start, end).
 *
 * The shadow of an address in the shadow, in the origins or in the engine is unmapped, so a wild guest
 * pointer into any of them faults in its own check. */
#pragma once

#include <stdint.h>

/* An address in the guest. */
typedef uint64_t guest_addr;

#define PAGE_BYTES 4096UL
#define HUGE_PAGE_BYTES (2UL << 20)

/* What the kernel gives a process ends here. */
#define USER_SPACE_END ((1UL << 47) - PAGE_BYTES)

/* Objects go below this where they fit: their RIP-relative operands then become absolute ones. */
#define LOW_OBJECTS_END (1UL << 30)

/* Stacks and guest mappings lie below the checking allocator's arena. The check for dead stack frames
 * relies on that order to dismiss heap addresses with one comparison. */
#define ARENA_START (14UL << 40)
/* The shadow of [ARENA_START, DENSE_ARENA_END) sits in huge pages, and is only ever written. */
#define DENSE_ARENA_END (ARENA_START + (1UL << 39))
#define GUEST_END (16UL << 40)

/* Not a power of two: a byte and its shadow would collide in L1. */
#define SHADOW_OFFSET (GUEST_END + (1UL << 32) + 0x5a7000)
/* The base of %gs, under every tool, is this far past the shadow. AMD processors guess that a load reads an
 * earlier store if their registers and displacements are equal, whatever their segments, and a wrong guess is
 * costly. */
#define GS_BIAS 1
#define GS_BASE (SHADOW_OFFSET + GS_BIAS)
/* The translator's branch tables, in reach of a 32-bit displacement from %gs. */
#define BRANCH_TABLES (GUEST_END + (3UL << 30))
#define ORIGIN_OFFSET (3 * GUEST_END + (1UL << 34) + 0x2d3000)

static inline void *guest_pointer(guest_addr address)
{
    return (void *)address;
}

static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
    return align_down(value + unit - 1, unit);
}
