#include "x86/describe.h"

#include <string.h>

#include "base/util.h"

/* Where Zydis's operand and flag lists differ from what the CPU does. */
enum correction {
    KEEPS_DESTINATION = 1 << 0,   /* operand 0 is read too */
    IGNORES_DESTINATION = 1 << 1, /* operand 0 is only written, though it may be part of a register */
    MAY_SKIP_WRITE = 1 << 2,
    NO_ACCESS = 1 << 3,        /* the memory operand is only an address */
    HIGH_DESTINATION = 1 << 4, /* the upper half of a register in operand 0 */
    HIGH_SOURCE = 1 << 5,      /* the upper half of a register in operand 1 */
    HIGH_HALVES = 1 << 6,      /* the upper half of every register that is read */
    LOW_HALVES = 1 << 7,
    WHOLE_SOURCES = 1 << 8,    /* every vector register that is read is read in full */
    SPARES_UNDEFINED = 1 << 9, /* some CPUs keep the flags that the architecture leaves undefined */
    READS_AL = 1 << 10,
    IGNORES_IMPLICIT = 1 << 11, /* the implicit registers are only written */
    LOWEST_ELEMENT = 1 << 12,   /* of every vector register that is read */
    WRITES_PAIR = 1 << 13,      /* operand 0 stands for an even register and the next one */
};

#define M(name) [ZYDIS_MNEMONIC_##name]
#define BOTH(name, value) M(name) = (value), M(V##name) = (value)

static const uint16_t corrections[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    M(BSF) = KEEPS_DESTINATION | MAY_SKIP_WRITE | SPARES_UNDEFINED,
    M(BSR) = KEEPS_DESTINATION | MAY_SKIP_WRITE | SPARES_UNDEFINED,
    M(RDSSPD) = KEEPS_DESTINATION | MAY_SKIP_WRITE,
    M(RDSSPQ) = KEEPS_DESTINATION,
    M(LAR) = KEEPS_DESTINATION | MAY_SKIP_WRITE,
    M(LSL) = KEEPS_DESTINATION | MAY_SKIP_WRITE,
    M(CMPXCHG) = MAY_SKIP_WRITE,
    M(CMPXCHG8B) = MAY_SKIP_WRITE,
    M(VEXTRACTF128) = WHOLE_SOURCES,
    M(VMOVQ) = LOWEST_ELEMENT,
    M(VCOMISS) = LOWEST_ELEMENT,
    M(VCOMISD) = LOWEST_ELEMENT,
    M(VCOMISH) = LOWEST_ELEMENT,
    M(VUCOMISS) = LOWEST_ELEMENT,
    M(VUCOMISD) = LOWEST_ELEMENT,
    M(VUCOMISH) = LOWEST_ELEMENT,
    M(EXTRQ) = KEEPS_DESTINATION | WHOLE_SOURCES,
    M(INSERTQ) = KEEPS_DESTINATION | WHOLE_SOURCES,
    M(CVTSI2SD) = IGNORES_DESTINATION,
    M(CVTSI2SS) = IGNORES_DESTINATION,
    M(MOVLPS) = IGNORES_DESTINATION,
    M(MOVLPD) = IGNORES_DESTINATION,
    M(RCPSS) = IGNORES_DESTINATION,
    M(RSQRTSS) = IGNORES_DESTINATION,
    M(SQRTSS) = IGNORES_DESTINATION,
    M(SQRTSD) = IGNORES_DESTINATION,
    M(ROUNDSS) = IGNORES_DESTINATION,
    M(ROUNDSD) = IGNORES_DESTINATION,
    M(XSAVE) = IGNORES_DESTINATION,
    M(XSAVE64) = IGNORES_DESTINATION,
    M(XSAVEOPT) = IGNORES_DESTINATION,
    M(XSAVEOPT64) = IGNORES_DESTINATION,
    M(VP2INTERSECTD) = WRITES_PAIR,
    M(VP2INTERSECTQ) = WRITES_PAIR,
    M(XLAT) = READS_AL,
    M(SYSCALL) = IGNORES_IMPLICIT,

    M(NOP) = NO_ACCESS,
    M(PREFETCH) = NO_ACCESS,
    M(PREFETCHW) = NO_ACCESS,
    M(PREFETCHWT1) = NO_ACCESS,
    M(PREFETCHNTA) = NO_ACCESS,
    M(PREFETCHT0) = NO_ACCESS,
    M(PREFETCHT1) = NO_ACCESS,
    M(PREFETCHT2) = NO_ACCESS,
    M(CLFLUSH) = NO_ACCESS,
    M(CLFLUSHOPT) = NO_ACCESS,
    M(CLWB) = NO_ACCESS,
    M(CLDEMOTE) = NO_ACCESS,
    M(UD0) = NO_ACCESS,
    M(UD1) = NO_ACCESS,

    M(MOVHPS) = IGNORES_DESTINATION | HIGH_DESTINATION | HIGH_SOURCE,
    M(MOVHPD) = IGNORES_DESTINATION | HIGH_DESTINATION | HIGH_SOURCE,
    M(MOVLHPS) = IGNORES_DESTINATION | HIGH_DESTINATION,
    M(MOVHLPS) = IGNORES_DESTINATION | HIGH_SOURCE,
    M(VMOVHLPS) = HIGH_HALVES,
    M(VMOVHPS) = WHOLE_SOURCES,
    M(VMOVHPD) = WHOLE_SOURCES,
    BOTH(PUNPCKHBW, HIGH_HALVES),
    BOTH(PUNPCKHWD, HIGH_HALVES),
    BOTH(PUNPCKHDQ, HIGH_HALVES),
    BOTH(PUNPCKHQDQ, HIGH_HALVES),
    BOTH(UNPCKHPS, HIGH_HALVES),
    BOTH(UNPCKHPD, HIGH_HALVES),
    BOTH(PUNPCKLBW, LOW_HALVES),
    BOTH(PUNPCKLWD, LOW_HALVES),
    BOTH(PUNPCKLDQ, LOW_HALVES),
    BOTH(PUNPCKLQDQ, LOW_HALVES),
    BOTH(UNPCKLPS, LOW_HALVES),
    BOTH(UNPCKLPD, LOW_HALVES),

    M(BT) = SPARES_UNDEFINED,
    M(BTC) = SPARES_UNDEFINED,
    M(BTR) = SPARES_UNDEFINED,
    M(BTS) = SPARES_UNDEFINED,
    M(MUL) = SPARES_UNDEFINED,
    M(IMUL) = SPARES_UNDEFINED,
    M(DIV) = SPARES_UNDEFINED,
    M(IDIV) = SPARES_UNDEFINED,
    M(LZCNT) = SPARES_UNDEFINED,
    M(TZCNT) = SPARES_UNDEFINED,
    M(ROL) = SPARES_UNDEFINED,
    M(ROR) = SPARES_UNDEFINED,
    M(RCL) = SPARES_UNDEFINED,
    M(RCR) = SPARES_UNDEFINED,
};

enum decode_result zydis_decode(const uint8_t *bytes, size_t available, struct zydis_insn *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    /* Linux never enables MPX, so its instructions are the no-ops that they overlay. */
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, false);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_KNC, false);

    ZydisDecoderContext context;
    ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, &context, bytes, available, &decoded->insn);
    if (status == ZYDIS_STATUS_NO_MORE_DATA)
        return DECODE_TRUNCATED;
    if (ZYAN_FAILED(status) || decoded->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX)
        return DECODE_INVALID;
    ZydisDecoderDecodeOperands(&decoder, &context, &decoded->insn, decoded->operands,
                               decoded->insn.operand_count);
    return DECODED;
}

uint8_t shift_count_mask(const ZydisDecodedInstruction *insn)
{
    bool shifts = insn->meta.category == ZYDIS_CATEGORY_SHIFT || insn->meta.category == ZYDIS_CATEGORY_ROTATE;
    if (!shifts || insn->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return 0;
    return insn->operand_width == 64 ? 63 : 31;
}

static bool between(ZydisRegister reg, ZydisRegister first, ZydisRegister last)
{
    return reg >= first && reg <= last;
}

/* The kind, number, offset and full size of a register. */
static struct x86_operand locate(ZydisRegister reg)
{
    static const struct {
        ZydisRegister first, last;
        struct x86_operand operand;
    } files[] = {
        {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_R15, {.kind = OPERAND_GPR, .size = 8}},
        {ZYDIS_REGISTER_EAX, ZYDIS_REGISTER_R15D, {.kind = OPERAND_GPR, .size = 4}},
        {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_XMM31, {.kind = OPERAND_VECTOR, .size = 16}},
        {ZYDIS_REGISTER_AL, ZYDIS_REGISTER_BL, {.kind = OPERAND_GPR, .size = 1}},
        {ZYDIS_REGISTER_AH, ZYDIS_REGISTER_BH, {.kind = OPERAND_GPR, .size = 1, .offset = 1}},
        {ZYDIS_REGISTER_SPL, ZYDIS_REGISTER_R15B, {.kind = OPERAND_GPR, .size = 1, .reg = RSP}},
        {ZYDIS_REGISTER_AX, ZYDIS_REGISTER_R15W, {.kind = OPERAND_GPR, .size = 2}},
        {ZYDIS_REGISTER_YMM0, ZYDIS_REGISTER_YMM31, {.kind = OPERAND_VECTOR, .size = 32}},
        {ZYDIS_REGISTER_ZMM0, ZYDIS_REGISTER_ZMM31, {.kind = OPERAND_VECTOR, .size = 64}},
        {ZYDIS_REGISTER_K0, ZYDIS_REGISTER_K7, {.kind = OPERAND_MASK, .size = 8}},
        {ZYDIS_REGISTER_MM0, ZYDIS_REGISTER_MM7, {.kind = OPERAND_MMX, .size = 8}},
        {ZYDIS_REGISTER_ST0, ZYDIS_REGISTER_ST7, {.kind = OPERAND_X87, .size = 10}},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (between(reg, files[i].first, files[i].last)) {
            struct x86_operand operand = files[i].operand;
            operand.reg += reg - files[i].first;
            return operand;
        }
    }
    return (struct x86_operand){.kind = OPERAND_OTHER};
}

static bool is_hidden(const ZydisDecodedOperand *operand)
{
    return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
}

bool operand_is_listed(const struct zydis_insn *decoded, const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return !is_hidden(operand);
    if (operand->encoding == ZYDIS_OPERAND_ENCODING_MASK || decoded->insn.mnemonic == ZYDIS_MNEMONIC_NOP)
        return false;
    if (!is_hidden(operand))
        return true;
    struct x86_operand place = locate(operand->reg.value);
    return place.kind != OPERAND_OTHER && !(place.kind == OPERAND_GPR && place.reg == RSP);
}

static int8_t address_register(ZydisRegister reg)
{
    struct x86_operand place = locate(reg);
    return (int8_t)(place.kind == OPERAND_OTHER ? NO_GPR : place.reg);
}

static void describe_address(const ZydisDecodedOperandMem *memory, struct x86_address *address)
{
    address->present = true;
    address->rip_relative = memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP;
    address->vector_index = memory->type == ZYDIS_MEMOP_TYPE_VSIB;
    address->base = address_register(memory->base);
    address->index = address_register(memory->index);
    address->scale = memory->scale ? memory->scale : 1;
}

static struct x86_operand describe_operand(const ZydisDecodedOperand *source, struct x86_form *form)
{
    struct x86_operand operand = {.kind = OPERAND_OTHER};
    if (source->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        operand = locate(source->reg.value);
    } else if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        operand.kind = OPERAND_IMMEDIATE;
    } else if (source->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        describe_address(&source->mem, &form->address);
        if (source->mem.type == ZYDIS_MEMOP_TYPE_AGEN || (corrections[form->mnemonic] & NO_ACCESS))
            return (struct x86_operand){.kind = OPERAND_ADDRESS};
        operand.kind = OPERAND_MEMORY;
    }
    unsigned whole = operand.size;
    operand.size = source->size / 8;
    operand.element = source->element_size / 8;
    operand.written = source->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    operand.read = source->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
    /* A masked store does not read the bytes that it skips. */
    if ((source->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) && operand.kind != OPERAND_MEMORY)
        operand.read = true;

    unsigned fixes = corrections[form->mnemonic];
    if (source->id == 0)
        operand.read = (operand.read || (fixes & KEEPS_DESTINATION)) && !(fixes & IGNORES_DESTINATION);
    bool is_vector = operand.kind == OPERAND_VECTOR || operand.kind == OPERAND_MMX;
    if (is_vector && operand.read && (fixes & (WHOLE_SOURCES | HIGH_HALVES | LOW_HALVES))) {
        bool halved = (fixes & (HIGH_HALVES | LOW_HALVES)) && whole <= 16 && !operand.written;
        operand.size = halved ? whole / 2 : whole;
        operand.offset = halved && (fixes & HIGH_HALVES) ? whole / 2 : 0;
    }
    if (is_vector && source->id < 2 && (fixes & (source->id ? HIGH_SOURCE : HIGH_DESTINATION)))
        operand.offset = 8;
    if (is_vector && operand.read && (fixes & LOWEST_ELEMENT))
        operand.size = operand.element;
    if (fixes & READS_AL)
        operand.read = true;
    if (fixes & IGNORES_IMPLICIT)
        operand.read = false;
    return operand;
}

/* Lists the register that addresses implicit memory. String instructions also advance it. */
static void list_pointer(struct x86_form *form, int8_t reg, bool advances)
{
    if (reg == RSP || reg == NO_GPR)
        return;
    for (int i = 0; i < form->operand_count; i++) {
        if (form->operands[i].kind == OPERAND_GPR && form->operands[i].reg == reg) {
            form->operands[i].read = true;
            return;
        }
    }
    form->operands[form->operand_count++] = (struct x86_operand){.kind = OPERAND_GPR,
                                                                 .reg = reg,
                                                                 .read = true,
                                                                 .written = advances,
                                                                 .size = form->address.narrow ? 4 : 8};
}

static void describe_memory_use(const struct zydis_insn *decoded, const ZydisDecodedOperand *operand,
                                struct x86_form *form)
{
    if (form->mnemonic == ZYDIS_MNEMONIC_LEA || form->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        form->segment = SEGMENT_FS;
    if (operand->mem.segment == ZYDIS_REGISTER_GS)
        form->segment = SEGMENT_GS;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        form->writes_memory = true;
    ZydisInstructionCategory category = decoded->insn.meta.category;
    if (is_hidden(operand))
        list_pointer(form, address_register(operand->mem.base),
                     category == ZYDIS_CATEGORY_STRINGOP || category == ZYDIS_CATEGORY_IOSTRINGOP);
}

static void describe_operands(const struct zydis_insn *decoded, struct x86_form *form)
{
    const ZydisDecodedOperand *end = decoded->operands + decoded->insn.operand_count;
    for (const ZydisDecodedOperand *source = decoded->operands; source < end; source++) {
        if (source->type == ZYDIS_OPERAND_TYPE_REGISTER && source->reg.value == ZYDIS_REGISTER_RSP)
            form->gprs_used |= 1 << RSP;
        if (operand_is_listed(decoded, source) && form->operand_count < COUNT_OF(form->operands))
            form->operands[form->operand_count++] = describe_operand(source, form);
    }
    for (const ZydisDecodedOperand *source = decoded->operands; source < end; source++)
        if (source->type == ZYDIS_OPERAND_TYPE_MEMORY)
            describe_memory_use(decoded, source, form);
    if (corrections[form->mnemonic] & WRITES_PAIR) {
        struct x86_operand *other = &form->operands[form->operand_count++];
        *other = form->operands[0];
        other->reg ^= 1;
    }

    for (int i = 0; i < form->operand_count; i++) {
        const struct x86_operand *operand = &form->operands[i];
        form->uses_x87 |= operand->kind == OPERAND_X87 || operand->kind == OPERAND_MMX;
        if (operand->kind == OPERAND_GPR) {
            form->gprs_used |= 1 << operand->reg;
            form->writes_rsp |= operand->reg == RSP && operand->written;
        }
    }
    if (form->address.base != NO_GPR)
        form->gprs_used |= 1 << form->address.base;
    if (form->address.index != NO_GPR && !form->address.vector_index)
        form->gprs_used |= 1 << form->address.index;
    form->writes_rsp |= form->mnemonic == ZYDIS_MNEMONIC_LEAVE || form->mnemonic == ZYDIS_MNEMONIC_ENTER;
    form->writes_memory |= form->mnemonic == ZYDIS_MNEMONIC_CLZERO;
}

static void describe_flags(const uint8_t *bytes, const ZydisDecodedInstruction *insn, struct x86_form *form)
{
    const ZydisAccessedFlags *flags = insn->cpu_flags;
    if (form->flow == FLOW_SYSCALL)
        form->flags_read = STATUS_FLAGS; /* into r11; the kernel restores them */
    if (!flags || form->flow == FLOW_SYSCALL)
        return;
    uint16_t set = (flags->modified | flags->set_0 | flags->set_1) & STATUS_FLAGS;
    if (form->mnemonic == ZYDIS_MNEMONIC_VPTEST || form->mnemonic == ZYDIS_MNEMONIC_VTESTPS ||
        form->mnemonic == ZYDIS_MNEMONIC_VTESTPD)
        set = STATUS_FLAGS;
    form->flags_read = flags->tested & STATUS_FLAGS;
    form->flags_written = set | (flags->undefined & STATUS_FLAGS);
    form->flags_killed = corrections[form->mnemonic] & SPARES_UNDEFINED ? set : form->flags_written;

    uint8_t count_mask = shift_count_mask(insn);
    if (count_mask && form->imm_bytes && !(bytes[form->imm_at] & count_mask))
        form->flags_written = form->flags_killed = 0;
    bool count_in_cl = count_mask && !form->imm_bytes && form->opcode != 0xd0 && form->opcode != 0xd1;
    bool through_carry = count_mask && form->flags_read; /* a narrow one may turn full circle */
    if (count_in_cl || through_carry || form->repeated)
        form->flags_killed = 0;
}

static bool loads_fs_or_gs(const struct zydis_insn *decoded)
{
    for (int i = 0; i < decoded->insn.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
            (operand->reg.value == ZYDIS_REGISTER_FS || operand->reg.value == ZYDIS_REGISTER_GS))
            return true;
    }
    return false;
}

static enum flow flow_of(const uint8_t *bytes, const struct zydis_insn *decoded)
{
    const ZydisDecodedInstruction *insn = &decoded->insn;
    if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return FLOW_FAR;
    bool relative = insn->raw.imm[0].is_relative;
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return relative ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
    case ZYDIS_MNEMONIC_CALL:
        return relative ? FLOW_CALL : FLOW_CALL_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
        return FLOW_LOOP;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSCALL;
    case ZYDIS_MNEMONIC_CPUID:
        return FLOW_CPUID;
    case ZYDIS_MNEMONIC_RDFSBASE:
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRFSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
        return FLOW_SEGMENT_BASE;
    case ZYDIS_MNEMONIC_INT:
        return bytes[insn->length - 1] == 0x80 ? FLOW_FAR : FLOW_PLAIN;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_XBEGIN:
        return FLOW_FAR;
    default:
        if (relative)
            return FLOW_BRANCH;
        return loads_fs_or_gs(decoded) ? FLOW_FAR : FLOW_PLAIN;
    }
}

/* Zydis applies the factor but does not tell it. */
static uint8_t evex_displacement_scale(const uint8_t *bytes, const struct x86_form *form)
{
    uint8_t copy[MAX_INSN_BYTES];
    memcpy(copy, bytes, form->length);
    copy[form->disp_at] = 1;
    struct zydis_insn decoded;
    if (zydis_decode(copy, form->length, &decoded) == DECODED)
        for (int i = 0; i < decoded.insn.operand_count; i++)
            if (decoded.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
                return decoded.operands[i].mem.disp.value;
    return 1;
}

static void describe_encoding(const uint8_t *bytes, const ZydisDecodedInstruction *insn,
                              struct x86_form *form)
{
    static const uint8_t encodings[ZYDIS_INSTRUCTION_ENCODING_MAX_VALUE + 1] = {
        [ZYDIS_INSTRUCTION_ENCODING_VEX] = ENCODING_VEX,
        [ZYDIS_INSTRUCTION_ENCODING_XOP] = ENCODING_XOP,
        [ZYDIS_INSTRUCTION_ENCODING_EVEX] = ENCODING_EVEX,
    };
    form->length = insn->length;
    form->encoding = encodings[insn->encoding];
    form->operand_bytes = insn->operand_width / 8;
    form->has_rex = insn->attributes & ZYDIS_ATTRIB_HAS_REX;
    /* A REX that is not the last prefix is ignored, and counts here among the legacy ones. */
    form->has_rex = form->has_rex && insn->raw.rex.offset + 1 == insn->raw.prefix_count;
    form->prefix_bytes = insn->raw.prefix_count - form->has_rex;
    form->opcode = insn->opcode;
    form->modrm_at = insn->attributes & ZYDIS_ATTRIB_HAS_MODRM ? insn->raw.modrm.offset : 0;
    form->disp_at = insn->raw.disp.offset;
    form->disp_bytes = insn->raw.disp.size / 8;
    form->imm_at = insn->raw.imm[0].offset;
    form->imm_bytes = insn->raw.imm[0].size / 8;
    form->disp_scale = 1;
    form->locked = insn->attributes & ZYDIS_ATTRIB_HAS_LOCK;
    form->repeated =
        insn->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    /* CPUs repeat movs, stos and lods under either prefix. */
    if (insn->meta.category == ZYDIS_CATEGORY_STRINGOP && memchr(bytes, 0xf2, form->prefix_bytes))
        form->repeated = true;
    form->vector_bytes = insn->avx.vector_length / 8;
    if (form->encoding != ENCODING_EVEX)
        return;
    form->write_mask = insn->raw.evex.aaa;
    form->zeroing = insn->raw.evex.z;
    form->broadcast = insn->raw.evex.b && insn->raw.modrm.mod != 3;
    if (form->disp_bytes == 1)
        form->disp_scale = evex_displacement_scale(bytes, form);
}

void describe_form(const uint8_t *bytes, const struct zydis_insn *decoded, struct x86_form *form)
{
    const ZydisDecodedInstruction *insn = &decoded->insn;
    form->mnemonic = insn->mnemonic;
    form->flow = flow_of(bytes, decoded);
    form->address = (struct x86_address){
        .narrow = insn->address_width == 32, .base = NO_GPR, .index = NO_GPR, .scale = 1};
    form->may_skip_write = corrections[insn->mnemonic] & MAY_SKIP_WRITE;
    form->uses_x87 = insn->meta.category == ZYDIS_CATEGORY_X87_ALU ||
                     insn->meta.isa_ext == ZYDIS_ISA_EXT_X87 || insn->mnemonic == ZYDIS_MNEMONIC_EMMS ||
                     insn->mnemonic == ZYDIS_MNEMONIC_FEMMS;
    describe_encoding(bytes, insn, form);
    describe_operands(decoded, form);
    if (form->repeated && !(form->gprs_used & 1 << RCX)) {
        list_pointer(form, RCX, true);
        form->gprs_used |= 1 << RCX;
    }
    describe_flags(bytes, insn, form);
}
