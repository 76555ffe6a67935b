#include "x86/emit.h"

#include "base/util.h"

enum { PREFIX_FS = 0x64, PREFIX_GS = 0x65, PREFIX_OPERAND_SIZE = 0x66, PREFIX_ADDRESS_SIZE = 0x67 };
enum { REX = 0x40, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { CACHE_LINE = 64 };

static bool fits_int8(int64_t value)
{
    return value == (int8_t)value;
}

static inline uint8_t *put_opcode(uint8_t *at, uint32_t opcode, unsigned size, unsigned rex)
{
    if (size == 2)
        *at++ = PREFIX_OPERAND_SIZE;
    if (opcode >> 24)
        *at++ = opcode >> 24;
    if (size == 8)
        rex |= REX_W;
    if (rex)
        *at++ = REX | rex;
    if (opcode & 0xff00)
        *at++ = opcode >> 8;
    if (opcode & OP_MAP_38)
        *at++ = 0x38;
    *at++ = opcode - (size == 1 && opcode & OP_SIZED);
    return at;
}

/* Without a REX prefix, byte registers 4 to 7 would be ah to bh. */
static unsigned rex_for(int reg, unsigned size, unsigned extension_bit)
{
    return reg >= R8 ? extension_bit : size == 1 && reg >= RSP ? REX : 0;
}

static inline uint8_t *put_segment(uint8_t *at, struct mem mem)
{
    if (mem.segment)
        *at++ = mem.segment == SEGMENT_FS ? PREFIX_FS : PREFIX_GS;
    return at;
}

static inline void put_address(struct code *code, int reg, struct mem mem)
{
    unsigned field = (reg & 7) << 3, disp_bytes = 4;
    if (mem.base == RIP_BASE) {
        *code->at++ = field | 5;
        emit_value(code, mem.disp - (int64_t)(code->at + 4), 4);
        return;
    }
    unsigned base = mem.base == NO_GPR ? 5 : mem.base & 7;
    if (mem.base != NO_GPR) {
        disp_bytes = !mem.disp && base != RBP ? 0 : fits_int8(mem.disp) ? 1 : 4;
        field |= disp_bytes == 4 ? 0x80 : disp_bytes << 6;
    }
    if (mem.index != NO_GPR || mem.base == NO_GPR || base == RSP) {
        *code->at++ = field | 4;
        *code->at++ =
            (mem.index == NO_GPR ? 4 << 3 : __builtin_ctz(mem.scale) << 6 | (mem.index & 7) << 3) | base;
    } else {
        *code->at++ = field | base;
    }
    emit_value(code, mem.disp, disp_bytes);
}

/* As it is to be encoded, in an instruction that ends with a value of so many bytes. */
static inline struct mem settled(const struct code *code, struct mem mem, unsigned value_bytes)
{
    if (mem.segment == SEGMENT_FS && code->sole_thread && mem.base == NO_GPR && mem.index == NO_GPR)
        mem = mem_near((const char *)code->sole_thread + mem.disp);
    return mem.base == RIP_BASE ? mem_offset(mem, -(int64_t)value_bytes) : mem;
}

void emit_mem(struct code *code, enum opcode opcode, unsigned size, int reg, struct mem mem)
{
    mem = settled(code, mem, 0);
    uint8_t *at = put_segment(code->at, mem);
    if (mem.narrow)
        *at++ = PREFIX_ADDRESS_SIZE;
    unsigned rex = rex_for(reg, size, REX_R) | (mem.index >= R8 ? REX_X : 0) | (mem.base >= R8 ? REX_B : 0);
    code->at = put_opcode(at, opcode, size, rex);
    put_address(code, reg, mem);
}

void emit_reg(struct code *code, enum opcode opcode, unsigned size, int reg, int other)
{
    code->at = put_opcode(code->at, opcode, size, rex_for(reg, size, REX_R) | rex_for(other, size, REX_B));
    *code->at++ = 0xc0 | (reg & 7) << 3 | (other & 7);
}

static enum opcode alu_opcode(unsigned size, int32_t value)
{
    return size == 1 ? 0x80 : fits_int8(value) ? 0x83 : 0x81;
}

static unsigned alu_value_bytes(unsigned size, int32_t value)
{
    return fits_int8(value) ? 1 : MIN(size, 4);
}

void emit_alu_mem(struct code *code, enum alu operation, unsigned size, struct mem mem, int32_t value)
{
    unsigned bytes = alu_value_bytes(size, value);
    emit_mem(code, alu_opcode(size, value), size == 1 ? 4 : size, operation, settled(code, mem, bytes));
    emit_value(code, value, bytes);
}

void emit_alu_reg(struct code *code, enum alu operation, unsigned size, enum gpr reg, int32_t value)
{
    emit_reg(code, alu_opcode(size, value), size, operation, reg);
    emit_value(code, value, alu_value_bytes(size, value));
}

void emit_test_mem(struct code *code, unsigned size, struct mem mem, int32_t value)
{
    emit_mem(code, OP_UNARY, size, UNARY_TEST, settled(code, mem, MIN(size, 4)));
    emit_value(code, value, MIN(size, 4));
}

void emit_store_constant(struct code *code, unsigned size, struct mem mem, int32_t value)
{
    emit_mem(code, 0xc7 | OP_SIZED, size, 0, settled(code, mem, MIN(size, 4)));
    emit_value(code, value, MIN(size, 4));
}

void emit_load_constant(struct code *code, enum gpr reg, uint64_t value)
{
    unsigned size = value >> 32 ? 8 : 4;
    code->at = put_opcode(code->at, 0xb8 + (reg & 7), size, rex_for(reg, size, REX_B));
    emit_value(code, (int64_t)value, size);
}

void emit_load_extended(struct code *code, unsigned size, enum gpr reg, struct mem mem)
{
    emit_mem(code, size == 1 ? OP_MOVZX_BYTE : size == 2 ? OP_MOVZX_WORD : OP_LOAD, MAX(size, 4), reg, mem);
}

void emit_vector_store(struct code *code, unsigned bytes, int reg, struct mem mem)
{
    code->at = put_segment(code->at, mem);
    EMIT(code, 0xc5, (reg < R8 ? 0xf8 : 0x78) | (bytes > 16 ? 4 : 0), 0x11);
    put_address(code, reg, mem);
}

void emit_nops(struct code *code, unsigned bytes)
{
    static const uint8_t nops[][8] = {
        {0x90},
        {0x66, 0x90},
        {0x0f, 0x1f, 0x00},
        {0x0f, 0x1f, 0x40},
        {0x0f, 0x1f, 0x44},
        {0x66, 0x0f, 0x1f, 0x44},
        {0x0f, 0x1f, 0x80},
        {0x0f, 0x1f, 0x84},
    };
    for (unsigned part; bytes; bytes -= part) {
        part = MIN(bytes, COUNT_OF(nops));
        emit_bytes(code, nops[part - 1], part);
    }
}

/* So that another thread never sees half of a change. */
static void keep_in_one_line(struct code *code, enum condition condition)
{
    if (condition < ALWAYS && (uintptr_t)code->at % CACHE_LINE == CACHE_LINE - 1)
        emit_nops(code, 1);
    unsigned room = -((uintptr_t)code->at + (condition < ALWAYS ? 2 : 1)) % CACHE_LINE;
    if (room < 4)
        emit_nops(code, room);
}

uint8_t *emit_jump(struct code *code, enum condition condition, const void *target)
{
    if (!code->sole_thread)
        keep_in_one_line(code, condition);
    if (condition < ALWAYS)
        EMIT(code, 0x0f, 0x80 + condition);
    else
        EMIT(code, condition == ALWAYS ? 0xe9 : 0xe8);
    uint8_t *displacement = code->at;
    code->at += 4;
    retarget_jump(displacement, target);
    return displacement;
}

/* A jump to the next instruction becomes a nop of its length. The two differ in their first four bytes. */
void retarget_jump(uint8_t *displacement, const void *target)
{
    typedef volatile int32_t unaligned __attribute__((aligned(1)));
    enum { JUMP_HEAD = 0xe9, NOP_HEAD = 0x441f0f };
    uint8_t *head = displacement - 1;
    int32_t distance = (int32_t)((const uint8_t *)target - (displacement + 4));
    if (*head == (uint8_t)NOP_HEAD)
        *(unaligned *)head = JUMP_HEAD;
    *(unaligned *)displacement = distance;
    if (!distance && *head == JUMP_HEAD && (uintptr_t)displacement % CACHE_LINE)
        *(unaligned *)head = NOP_HEAD;
}

void make_jump_unconditional(uint8_t *jump)
{
    typedef uint16_t unaligned __attribute__((aligned(1)));
    *(volatile unaligned *)jump = 0xe990; /* nop; jmp */
}

struct far_jump far_jump_to(guest_addr target)
{
    struct far_jump jump = {{0x48, 0xb8, [10] = 0xff, 0xe0}}; /* movabs $target, %rax; jmp *%rax */
    memcpy(jump.bytes + 2, &target, sizeof target);
    return jump;
}

uint8_t *emit_skip(struct code *code, enum condition condition)
{
    EMIT(code, condition < ALWAYS ? 0x70 + condition : condition == ALWAYS ? 0xeb : 0xe3, 0);
    return code->at;
}

void end_skip(const struct code *code, uint8_t *skip)
{
    INVARIANT(fits_int8(code->at - skip));
    skip[-1] = code->at - skip;
}

void emit_readdressed(struct code *code, const struct x86_insn *insn, struct mem mem)
{
    const struct x86_form *form = insn->form;
    code->at = put_segment(code->at, mem);
    for (unsigned i = 0; i < form->prefix_bytes; i++) {
        uint8_t prefix = insn->bytes[i];
        if (prefix != PREFIX_FS && prefix != PREFIX_GS && prefix != PREFIX_ADDRESS_SIZE)
            *code->at++ = prefix;
    }
    uint8_t *head = code->at;
    unsigned head_end = form->modrm_at ? form->modrm_at : form->disp_at;
    emit_bytes(code, insn->bytes + form->prefix_bytes, head_end - form->prefix_bytes);
    if (form->encoding == ENCODING_LEGACY && form->has_rex)
        head[0] &= ~(REX_X | REX_B);
    else if (form->encoding != ENCODING_LEGACY && head[0] != 0xc5)
        head[1] |= (REX_X | REX_B) << 5; /* stored inverted */

    if (!form->modrm_at) {
        /* A move between rax and a 64-bit offset becomes an ordinary one. */
        code->at[-1] = (form->opcode & 2 ? 0x88 : 0x8a) | (form->opcode & 1);
        put_address(code, RAX, mem);
        return;
    }
    uint8_t modrm = insn->bytes[form->modrm_at];
    put_address(code, modrm >> 3, mem);
    unsigned tail = form->modrm_at + 1 + ((modrm & 7) == 4) + form->disp_bytes;
    emit_bytes(code, insn->bytes + tail, form->length - tail);
}
