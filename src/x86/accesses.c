#include "x86/accesses.h"

#include <string.h>

#include "base/util.h"

enum { POPS = 1, PUSHES, READS_SOURCE = 4, READS_TARGET = 8, WRITES_TARGET = 16, LEAVES = 32 };

static unsigned implicit_accesses(const struct x86_form *form)
{
    switch (form->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_ENTER:
        return PUSHES;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
    case ZYDIS_MNEMONIC_RET:
        return POPS;
    case ZYDIS_MNEMONIC_LEAVE:
        return LEAVES;
    case ZYDIS_MNEMONIC_MOVSB:
    case ZYDIS_MNEMONIC_MOVSW:
    case ZYDIS_MNEMONIC_MOVSD:
    case ZYDIS_MNEMONIC_MOVSQ:
        return form->modrm_at ? 0 : READS_SOURCE | WRITES_TARGET;
    case ZYDIS_MNEMONIC_CMPSB:
    case ZYDIS_MNEMONIC_CMPSW:
    case ZYDIS_MNEMONIC_CMPSD:
    case ZYDIS_MNEMONIC_CMPSQ:
        return form->modrm_at ? 0 : READS_SOURCE | READS_TARGET;
    case ZYDIS_MNEMONIC_STOSB ... ZYDIS_MNEMONIC_STOSW:
        return WRITES_TARGET;
    case ZYDIS_MNEMONIC_LODSB ... ZYDIS_MNEMONIC_LODSW:
        return READS_SOURCE;
    case ZYDIS_MNEMONIC_SCASB ... ZYDIS_MNEMONIC_SCASW:
        return READS_TARGET;
    default:
        return 0;
    }
}

static const struct x86_operand *memory_operand(const struct x86_form *form)
{
    for (unsigned i = 0; i < form->operand_count; i++)
        if (form->operands[i].kind == OPERAND_MEMORY)
            return &form->operands[i];
    return NULL;
}

bool x86_may_access_memory(const struct x86_form *form)
{
    return memory_operand(form) || implicit_accesses(form);
}

static size_t add_elements(const struct x86_insn *insn, const struct cpu *cpu, struct x86_access first,
                           struct x86_access *accesses)
{
    const struct x86_form *form = insn->form;
    size_t index_bytes = form->opcode & 1 ? 8 : 4;
    size_t count = MIN(form->vector_bytes / MAX(index_bytes, first.length), MAX_ACCESSES);
    for (size_t i = 0; i < count; i++) {
        int64_t index = 0;
        memcpy(&index, cpu->vector[form->address.index] + i * index_bytes, index_bytes);
        accesses[i] = first;
        accesses[i].start += (index_bytes == 4 ? (int32_t)index : index) * form->address.scale;
    }
    return count;
}

static struct x86_access string_access(const struct x86_form *form, const struct cpu *cpu, enum gpr reg,
                                       uint64_t final_count, bool writes)
{
    size_t size = form->opcode & 1 ? form->operand_bytes : 1;
    size_t length = size * (form->repeated ? MIN(cpu->gpr[RCX] - final_count, GUEST_END) : 1);
    guest_addr start = cpu->gpr[reg];
    if (cpu->rflags & FLAG_DF) {
        length = MIN(length, start + size);
        start -= length - size;
    }
    return (struct x86_access){start, length, !writes, writes};
}

size_t x86_accesses(const struct x86_insn *insn, const struct cpu *cpu, uint64_t final_count,
                    struct x86_access accesses[MAX_ACCESSES])
{
    const struct x86_form *form = insn->form;
    const struct x86_operand *operand = memory_operand(form);
    size_t count = 0;
    if (operand) {
        struct x86_access access = {x86_effective_address(insn, cpu), operand->size, operand->read,
                                    operand->written};
        if (form->address.vector_index)
            return add_elements(insn, cpu, access, accesses);
        accesses[count++] = access;
    }
    unsigned implicit = implicit_accesses(form);
    size_t slot = form->operand_bytes == 2 ? 2 : 8;
    if (implicit == PUSHES)
        accesses[count++] = (struct x86_access){cpu->gpr[RSP] - slot, slot, false, true};
    if (implicit == POPS || implicit == LEAVES)
        accesses[count++] = (struct x86_access){cpu->gpr[implicit == POPS ? RSP : RBP], slot, true, false};
    if (implicit & READS_SOURCE)
        accesses[count++] = string_access(form, cpu, RSI, final_count, false);
    if (implicit & (READS_TARGET | WRITES_TARGET))
        accesses[count++] = string_access(form, cpu, RDI, final_count, implicit & WRITES_TARGET);
    return count;
}
