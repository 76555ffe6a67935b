#include "tools/callgrind/x86/accesses.h"

#include "base/options.h"

enum { LARGEST_ACCESS = 64 };

static void add(struct access_list *list, enum gpr base, int disp, enum event kind, unsigned size)
{
    list->items[list->count++] =
        (struct access){(int8_t)base, (int8_t)disp, kind, 1, MAX(MIN(size, LARGEST_ACCESS), 1)};
}

static bool is_string(const struct x86_form *form)
{
    enum { MOVS = 0xa4, TEST = 0xa8, STOS = 0xaa, LAST = 0xaf };
    /* Their neighbours in other opcode maps have a ModRM byte, or like `pop gs` use no index register. */
    return form->opcode >= MOVS && form->opcode <= LAST && (form->opcode < TEST || form->opcode >= STOS) &&
           !form->modrm_at && form->gprs_used & (1 << RSI | 1 << RDI);
}

bool repeats(const struct x86_form *form)
{
    return form->repeated && is_string(form);
}

static void add_string(struct access_list *list, const struct x86_form *form)
{
    unsigned size = form->opcode & 1 ? form->operand_bytes : 1;
    if (form->gprs_used & 1 << RSI)
        add(list, RSI, 0, READS, size);
    if (form->gprs_used & 1 << RDI)
        add(list, RDI, 0, form->writes_memory ? WRITES : READS, size);
}

static bool locks_bus(const struct x86_form *form)
{
    return form->locked || (form->mnemonic == ZYDIS_MNEMONIC_XCHG && form->address.present);
}

static bool is_packed_fused_multiply(const struct x86_form *form, const struct x86_operand *operand)
{
    return form->encoding == ENCODING_VEX && operand->size >= 16 && operand->element >= 4 &&
           form->mnemonic >= ZYDIS_MNEMONIC_VFMADD132PD && form->mnemonic <= ZYDIS_MNEMONIC_VFNMSUBSS;
}

static void add_operand(struct access_list *list, const struct x86_form *form,
                        const struct x86_operand *operand)
{
    bool compares = form->mnemonic >= ZYDIS_MNEMONIC_CMPXCHG && form->mnemonic <= ZYDIS_MNEMONIC_CMPXCHG8B;
    if (locks_bus(form) && !compares)
        add(list, NO_GPR, 0, READS, operand->size);
    /* A read-modify-write is one access: a write to Callgrind, and a read to Cachegrind. */
    bool is_write = operand->written && (!operand->read || events.has_call_graph || form->vector_bytes);
    add(list, NO_GPR, 0, is_write ? WRITES : READS, operand->size);
    if (is_packed_fused_multiply(form, operand))
        list->items[list->count - 1].times = operand->size / operand->element;
    else if (form->address.vector_index)
        list->items[list->count - 1].times =
            MAX(form->vector_bytes / MAX(operand->size, form->opcode & 1 ? 8 : 4), 1);
}

struct access_list accesses_of(const struct x86_form *form)
{
    struct access_list list = {0};
    int slot = form->operand_bytes == 2 ? 2 : 8;
    if (is_string(form))
        add_string(&list, form);
    if (form->mnemonic == ZYDIS_MNEMONIC_POP || form->mnemonic == ZYDIS_MNEMONIC_POPFQ ||
        form->flow == FLOW_RETURN)
        add(&list, RSP, 0, READS, slot);
    if (form->mnemonic == ZYDIS_MNEMONIC_LEAVE)
        add(&list, RBP, 0, READS, slot);
    for (unsigned i = 0; i < form->operand_count; i++)
        if (form->operands[i].kind == OPERAND_MEMORY && form->address.present && list.count < 2)
            add_operand(&list, form, &form->operands[i]);
    if (form->mnemonic == ZYDIS_MNEMONIC_PUSH || form->mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
        form->mnemonic == ZYDIS_MNEMONIC_ENTER || form->flow == FLOW_CALL || form->flow == FLOW_CALL_INDIRECT)
        add(&list, RSP, -slot, WRITES, slot);
    return list;
}

struct instruction describe_instruction(const struct x86_insn *insn, const struct function *function)
{
    const struct x86_form *form = insn->form;
    struct instruction described = {
        .ref = function->entry - function->start + insn->pc,
        .length = form->length,
        .is_branch = form->flow == FLOW_BRANCH || form->flow == FLOW_LOOP,
        .is_indirect = form->flow == FLOW_JUMP_INDIRECT || form->flow == FLOW_CALL_INDIRECT,
        .locks_bus = locks_bus(form),
    };
    bool stays = (guest_addr)insn->imm >= function->start && (guest_addr)insn->imm < function->end;
    if (form->flow == FLOW_JUMP_INDIRECT) {
        described.jump = COMPUTED_JUMP;
    } else if (stays && (form->flow == FLOW_JUMP || described.is_branch)) {
        described.jump = described.is_branch ? CONDITIONAL_JUMP : PLAIN_JUMP;
        described.jump_distance = (int32_t)(insn->imm - (int64_t)insn->pc);
    }
    described.may_leave = form->flow >= FLOW_JUMP && form->flow <= FLOW_CALL_INDIRECT &&
                          (described.jump == NO_JUMP || described.jump == COMPUTED_JUMP);
    described.may_leave |= insn->pc < function->end && insn->pc + form->length >= function->end;
    if (options.cache_sim && !repeats(form)) {
        struct access_list list = accesses_of(form);
        for (const struct access *access = list.items; access < list.items + list.count; access++)
            *(access->kind == READS ? &described.reads : &described.writes) += access->times;
    }
    return described;
}
