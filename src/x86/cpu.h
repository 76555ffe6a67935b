/* The guest's registers, as the engine sees them while a thread is outside the code cache.
 * The x87 state and MXCSR are not here: they stay in the CPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum gpr {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    GPR_COUNT,
    NO_GPR = -1
};

enum flag {
    FLAG_CF = 1 << 0,
    FLAG_PF = 1 << 2,
    FLAG_AF = 1 << 4,
    FLAG_ZF = 1 << 6,
    FLAG_SF = 1 << 7,
    FLAG_TF = 1 << 8,
    FLAG_DF = 1 << 10,
    FLAG_OF = 1 << 11,
    FLAG_AC = 1 << 18,
    STATUS_FLAGS = FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF,
};

enum { VECTOR_COUNT = 32, VECTOR_BYTES = 64, MASK_COUNT = 8, RED_ZONE_BYTES = 128 };

struct cpu {
    uint64_t gpr[GPR_COUNT];
    uint64_t rip, rflags, fs_base, gs_base;
    uint64_t mask[MASK_COUNT];
    _Alignas(64) uint8_t vector[VECTOR_COUNT][VECTOR_BYTES];
};

/* By enum gpr: the register's place among the gregs of a signal's context. */
extern const uint8_t gpr_context_index[GPR_COUNT];

/* The width of this CPU's vector registers: 16, 32 or 64. */
extern unsigned cpu_vector_bytes;
/* The size and the feature bits of a standard-format XSAVE image of all that the guest can use. */
extern unsigned cpu_xsave_bytes;
extern uint64_t cpu_xsave_features;

/* Fills in the three variables above. Call it first. */
void cpu_detect(void);

/* CPUID as the guest sees it: eax, ebx, ecx, edx. */
void cpu_identify(uint32_t leaf, uint32_t subleaf, uint32_t result[4]);

/* The calling thread's guest x87, MXCSR, vector and mask state, to and from a 64-byte aligned standard-format
 * XSAVE image. The caller zeroes the image's header before a save, and validates an image before a load. */
void cpu_save_xstate(const struct cpu *cpu, void *image);
void cpu_load_xstate(struct cpu *cpu, const void *image);

/* The status flags, from ax as `lahf; seto al` leave it. */
static inline __attribute__((always_inline)) uint64_t flags_from_lahf(uint64_t ax)
{
    return ((ax >> 8 & 0xff) | (ax & 1) * FLAG_OF) & STATUS_FLAGS;
}
