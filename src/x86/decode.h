/* Decoding. Zydis decodes each distinct run of prefixes, opcode, ModRM and SIB once, into a form that lasts
 * for the whole run; an instruction is a form plus its displacement and immediates. The immediate of a vector
 * instruction belongs to its form, and so does whether a shift's is 0. Any thread may call. */
#pragma once

#include <Zydis/Mnemonic.h>
#include <stddef.h>

#include "base/layout.h"
#include "x86/cpu.h"

enum { MAX_INSN_BYTES = 15 };

/* How the translator must treat an instruction. */
enum flow {
    FLOW_PLAIN,  /* copied. Includes int3, ud2, hlt and the privileged ones, which trap by themselves */
    FLOW_JUMP,   /* jmp rel */
    FLOW_BRANCH, /* jcc rel */
    FLOW_LOOP,   /* loop, loope, loopne, jrcxz, jecxz */
    FLOW_CALL,   /* call rel */
    FLOW_JUMP_INDIRECT,
    FLOW_CALL_INDIRECT,
    FLOW_RETURN, /* near ret, with or without an immediate */
    FLOW_SYSCALL,
    FLOW_CPUID,
    FLOW_SEGMENT_BASE, /* rdfsbase, rdgsbase, wrfsbase, wrgsbase */
    FLOW_FAR,          /* far transfers, iret, int 0x80, sysenter, xbegin, and loads of %fs and %gs */
};

enum encoding { ENCODING_LEGACY, ENCODING_VEX, ENCODING_XOP, ENCODING_EVEX };
enum segment { SEGMENT_NONE, SEGMENT_FS, SEGMENT_GS };

enum operand_kind {
    OPERAND_GPR,
    OPERAND_VECTOR,
    OPERAND_MASK,
    OPERAND_MMX,
    OPERAND_X87,
    OPERAND_MEMORY,  /* the one that `x86_form.address` describes */
    OPERAND_ADDRESS, /* the same, but not accessed: lea, nop, prefetch */
    OPERAND_IMMEDIATE,
    OPERAND_OTHER,
};

struct x86_operand {
    uint8_t kind;       /* enum operand_kind */
    uint8_t reg;        /* its number in its register file; ah is RAX at offset 1 */
    uint8_t offset;     /* of the first byte used within the register */
    bool read, written; /* one that may keep its old value is both */
    uint8_t element;    /* bytes in each element of a vector, or 0 */
    uint16_t size;      /* bytes; a VEX or EVEX write also zeroes the rest of its vector register */
};

/* The explicit memory operand: through ModRM, or the 64-bit offset of `mov moffs`. */
struct x86_address {
    bool present;
    bool rip_relative;
    bool narrow;        /* 32-bit addressing */
    bool vector_index;  /* gather or scatter: `index` numbers a vector register */
    int8_t base, index; /* enum gpr, or NO_GPR */
    uint8_t scale;      /* 1, 2, 4 or 8 */
};

struct x86_form {
    ZydisMnemonic mnemonic;
    uint8_t length;
    uint8_t flow;          /* enum flow */
    uint8_t encoding;      /* enum encoding */
    uint8_t segment;       /* enum segment; set only if some memory access or its address uses it */
    uint8_t operand_bytes; /* the effective operand size */
    uint8_t prefix_bytes;  /* legacy prefixes; REX, VEX, XOP, EVEX or the opcode follows */
    uint8_t opcode;        /* its last byte; a jcc's condition is the low four bits */
    uint8_t modrm_at;      /* offsets within the instruction; 0: absent */
    uint8_t disp_at, disp_bytes, imm_at, imm_bytes;
    uint8_t disp_scale; /* what EVEX multiplies an 8-bit displacement by; otherwise 1 */
    bool has_rex, locked, repeated;
    bool writes_memory; /* may, through any operand, explicit or not */
    bool writes_rsp; /* as an explicit operand, or by leave or enter; not merely by push, pop, call or ret */
    uint16_t gprs_used;     /* a bit for each register that it reads, writes or addresses with, in any way */
    uint16_t flags_read;    /* among STATUS_FLAGS */
    uint16_t flags_killed;  /* those that never keep their old value: none for a shift by cl */
    uint16_t flags_written; /* those that may change, or that the architecture leaves undefined */
    bool uses_x87;          /* or MMX */
    bool may_skip_write;    /* bsf, cmpxchg: even the upper half of a 32-bit destination may be kept */
    uint8_t write_mask;     /* the EVEX mask register, which is not among the operands; 0: none */
    bool zeroing;           /* elements that `write_mask` leaves out become 0 */
    bool broadcast;         /* the memory operand is one element, which EVEX repeats */
    uint8_t vector_bytes;   /* the VEX or EVEX vector length, or 0 */
    struct x86_address address;
    /* In Intel order, the visible operands first and then implicit registers. Flags, rip, the stack pointer
     * and slot of push, pop, call and ret, and the memory of string instructions are left out. */
    uint8_t operand_count;
    struct x86_operand operands[8];
    void *notes; /* the tool's analysis of this form, made when first needed */
};

struct x86_insn {
    struct x86_form *form;
    guest_addr pc;
    int64_t disp; /* scaled; of a RIP-relative operand, the absolute address */
    int64_t imm;  /* the first, extended as the CPU does; of a relative branch, the absolute target */
    uint8_t bytes[MAX_INSN_BYTES + 1];
};

enum decode_result { DECODED, DECODE_INVALID, DECODE_TRUNCATED };

/* Decodes the instruction whose bytes are at `bytes`, as if it stood at `pc`. Reads at most `available`. */
enum decode_result x86_decode(const uint8_t *bytes, size_t available, guest_addr pc, struct x86_insn *insn);

/* The same for an instruction that has just run at `pc`. Reads no page that it does not lie in. */
enum decode_result x86_decode_run(guest_addr pc, struct x86_insn *insn);

/* The address of the explicit memory operand, with its segment base and without any vector index. */
guest_addr x86_effective_address(const struct x86_insn *insn, const struct cpu *cpu);

/* The instruction in AT&T syntax, for messages. */
void x86_format(const struct x86_insn *insn, char *text, size_t size);
