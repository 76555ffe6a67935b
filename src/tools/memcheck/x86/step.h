/* The exact rules: what one instruction does to definedness.
 *
 * Translated code is a filter in front of these. It tests the inputs that an instruction's effects list; if
 * all are defined, and the shadow of its memory operand is 0, it marks the listed outputs defined. It also
 * carries undefined bits through the commonest instructions by itself. For all else it calls
 * step_instruction. */
#pragma once

#include "tools/memcheck/x86/registers.h"
#include "x86/decode.h"

/* A 64-bit sum with this term, which takes 1 from every byte, has a rule of its own. */
#define MINUS_ONES 0xfefefefefefefeff

/* Rules that translated code can follow by itself. */
enum vector_shape {
    SHAPE_OTHER,
    SHAPE_SMEAR,   /* an undefined bit spoils its own element, of 4 or 8 bytes, and no other */
    SHAPE_SHUFFLE, /* bits only move, in a way that no operand's value decides */
};

struct vector_effect {
    uint8_t reg;
    uint16_t lanes_read, lanes_written; /* a bit for each LANE_BYTES; zeroed upper lanes count as written */
};

/* An output that may keep old bits (cmov, bsf, a shift by cl, half a lane, a merging mask) is listed as read
 * too. An input that cannot matter (xor of a register with itself) is not listed. */
struct effects {
    /* The filter cannot decide: string instructions, the xsave family, enter, a bit offset into memory, two
     * memory operands. The register lists below still hold. */
    bool always_step;
    bool is_masked;                   /* it may touch only some of its memory, or none */
    uint8_t index_count, index_bytes; /* of a gather */
    uint8_t vector_shape;             /* enum vector_shape */
    uint8_t element_bytes;            /* of a gather, or for SHAPE_SMEAR */
    bool uses_x87;                    /* or MMX. Nothing to do while x87_tracked is 0 */
    bool clears_uppers;               /* vzeroupper. Nothing to do while uppers_tracked is 0 */
    /* The explicit memory operand. The stack slot of push, pop, call, ret and leave is not listed. */
    bool reads_memory, writes_memory;
    uint16_t memory_bytes;
    uint16_t gprs_read, gprs_written; /* a bit for each register with any byte below; never rsp */
    uint8_t bytes_read[GPR_COUNT];    /* a bit for each byte; registers that form an address are read */
    uint8_t bytes_written[GPR_COUNT]; /* 0xff for a 32-bit write */
    uint16_t flags_read, flags_written;
    uint8_t masks_read, masks_written;
    uint8_t vector_count;
    struct vector_effect vectors[5];
};

/* Lasts for the run, and depends on the form alone. Any thread may call. */
const struct effects *effects_of(const struct x86_insn *insn);

/* Runs just before the instruction does, with vcpu.cpu exact and rip at the instruction. Reports what is
 * wrong with it (a bad access; an undefined address, condition, branch target or stack pointer), and gives
 * register_shadow and shadow memory the state that follows it. It never faults. Of the general registers and
 * flags it may make undefined only those that its effects list as written. It defines the slot that push or
 * call writes, but paints no dead stack.
 *
 * It changes no guest state and returns false, with one exception. At a conditional branch on undefined flags
 * whose arms meet again, it runs the guest on to that point, within the same function, and returns true. Any
 * register and its shadow may then have changed, and the caller goes on from vcpu.cpu.rip. */
bool step_instruction(const struct x86_insn *insn);
