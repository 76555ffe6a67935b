/* Writing machine code from byte templates. The caller sees to it that there is room. */
#pragma once

#include <string.h>

#include "x86/decode.h"

struct code {
    uint8_t *at;
    /* The base of %fs, if no other thread will run the code. Its variables are then addressed from rip, which
     * is shorter, and lets recent processors pass a stored value to its load without delay. */
    const void *sole_thread;
};

/* A memory operand. */
struct mem {
    int8_t base, index; /* enum gpr or NO_GPR; `base` may be RIP_BASE */
    uint8_t scale;
    uint8_t segment; /* enum segment */
    bool narrow;
    int64_t disp; /* must fit 32 bits; with RIP_BASE, an absolute address within reach of the code */
};
enum { RIP_BASE = -2 };

/* Opcodes, first byte highest, with a mandatory prefix in the top byte. OP_SIZED marks those whose byte form
 * is one less. The comments give the use of ModRM's reg field where it is no register. */
enum opcode {
    OP_SIZED = 1 << 20,
    OP_MAP_38 = 1 << 21, /* 0x38 comes between the two bytes */
    OP_ADD = 0x03 | OP_SIZED,
    OP_ADD_TO = 0x01 | OP_SIZED,
    OP_OR = 0x0b | OP_SIZED,
    OP_OR_TO = 0x09 | OP_SIZED,
    OP_SBB = 0x1b | OP_SIZED,
    OP_AND = 0x23 | OP_SIZED,
    OP_AND_TO = 0x21 | OP_SIZED,
    OP_SUB = 0x2b | OP_SIZED,
    OP_XOR = 0x33 | OP_SIZED,
    OP_CMP = 0x3b | OP_SIZED,
    OP_TEST = 0x85 | OP_SIZED,
    OP_STORE = 0x89 | OP_SIZED,
    OP_LOAD = 0x8b | OP_SIZED,
    OP_LEA = 0x8d,
    OP_MULTIPLY = 0x69,         /* a 32-bit factor follows */
    OP_POP = 0x8f,              /* 0 */
    OP_SHIFT = 0xc1 | OP_SIZED, /* the kind of shift; a count byte follows */
    OP_SHIFT_BY_CL = 0xd3 | OP_SIZED,
    OP_UNARY = 0xf7 | OP_SIZED, /* enum unary */
    OP_INDIRECT = 0xff,         /* enum indirect */
    OP_MOVSXD = 0x63,
    OP_CMOV = 0x0f40, /* plus the condition */
    OP_MOVZX_BYTE = 0x0fb6,
    OP_MOVZX_WORD = 0x0fb7,
    OP_BSF = 0x0fbc,
    OP_MOVSX_BYTE = 0x0fbe,
    OP_MOVSX_WORD = 0x0fbf,
    OP_LOAD_XMM = 0x0f10,
    OP_STORE_XMM = 0x0f11,
    OP_PCMPEQB = 0x66000f74,
    OP_PCMPEQD = 0x66000f76,
    OP_PACKSSWB = 0x66000f63,
    OP_PACKSSDW = 0x66000f6b,
    OP_STORE_XMM_LOW = 0x66000f7e,
    OP_PAND = 0x66000fdb,
    OP_POR = 0x66000feb,
    OP_PXOR = 0x66000fef,
    OP_PMOVSXBD = 0x66000f21 | OP_MAP_38,
    OP_PCMPEQQ = 0x66000f29 | OP_MAP_38,
};
enum alu { ALU_ADD, ALU_OR, ALU_ADC, ALU_SBB, ALU_AND, ALU_SUB, ALU_XOR, ALU_CMP };
enum unary { UNARY_TEST, UNARY_NOT = 2, UNARY_NEG };
enum indirect { INDIRECT_CALL = 2, INDIRECT_JUMP = 4, INDIRECT_PUSH = 6 };

/* The conditions of jcc, and the other transfers that take a displacement. */
enum condition {
    IF_BELOW = 2,
    IF_NOT_BELOW,
    IF_EQUAL,
    IF_NOT_EQUAL,
    IF_NOT_ABOVE,
    IF_ABOVE,
    IF_NEGATIVE,
    IF_LESS = 12,
    IF_NOT_LESS,
    ALWAYS = 16,
    AS_CALL,
    IF_RCX_ZERO, /* short only */
};

static inline struct mem mem_at(enum gpr base, int64_t disp)
{
    return (struct mem){.base = (int8_t)base, .index = NO_GPR, .scale = 1, .disp = disp};
}

static inline struct mem mem_offset(struct mem mem, int64_t by)
{
    mem.disp += by;
    return mem;
}

/* Engine data within 2 GiB of the code. */
static inline struct mem mem_near(const void *data)
{
    return (struct mem){.base = RIP_BASE, .index = NO_GPR, .scale = 1, .disp = (int64_t)data};
}

/* A PER_THREAD variable, in whichever thread runs the code. */
static inline struct mem mem_thread(const volatile void *variable)
{
    struct mem mem = mem_at(NO_GPR, (const volatile char *)variable - (char *)__builtin_thread_pointer());
    mem.segment = SEGMENT_FS;
    return mem;
}

static inline bool fits_int32(int64_t value)
{
    return value == (int32_t)value;
}

static inline void emit_bytes(struct code *code, const void *bytes, size_t count)
{
    memcpy(code->at, bytes, count);
    code->at += count;
}

#define EMIT(code, ...)                                                                                      \
    emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* The low `bytes` of the value. */
static inline void emit_value(struct code *code, int64_t value, unsigned bytes)
{
    memcpy(code->at, &value, sizeof value);
    code->at += bytes;
}

/* `size` is the operand size in bytes; 4 also stands for an instruction's default. Byte registers are the low
 * ones. */
void emit_mem(struct code *code, enum opcode opcode, unsigned size, int reg, struct mem mem);
void emit_reg(struct code *code, enum opcode opcode, unsigned size, int reg, int other);

void emit_alu_mem(struct code *code, enum alu operation, unsigned size, struct mem mem, int32_t value);
void emit_alu_reg(struct code *code, enum alu operation, unsigned size, enum gpr reg, int32_t value);
void emit_test_mem(struct code *code, unsigned size, struct mem mem, int32_t value);
void emit_store_constant(struct code *code, unsigned size, struct mem mem, int32_t value);
void emit_load_constant(struct code *code, enum gpr reg, uint64_t value);
void emit_load_extended(struct code *code, unsigned size, enum gpr reg, struct mem mem);
/* Stores xmm or, for more than 16 bytes, ymm 0 to 15, with AVX. `mem` has no register. */
void emit_vector_store(struct code *code, unsigned bytes, int reg, struct mem mem);
void emit_nops(struct code *code, unsigned bytes);

/* Returns the address of the 32-bit displacement, placed so that the two changes below are atomic. */
uint8_t *emit_jump(struct code *code, enum condition condition, const void *target);
void retarget_jump(uint8_t *displacement, const void *target);
void make_jump_unconditional(uint8_t *jump);

/* A jump to any address, for the guest to run. It destroys rax. */
struct far_jump {
    uint8_t bytes[12];
};
struct far_jump far_jump_to(guest_addr target);

/* A short forward jump, and the place that it goes to. */
uint8_t *emit_skip(struct code *code, enum condition condition);
void end_skip(const struct code *code, uint8_t *skip);

/* The instruction, with `mem` for its memory operand: an absolute address, or one of rcx, rdx, rbx, rsi and
 * rdi. */
void emit_readdressed(struct code *code, const struct x86_insn *insn, struct mem mem);
