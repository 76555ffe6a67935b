/* The rules of the stack and of transfers of control, other than conditional branches. */
#include "tools/memcheck/x86/machine.h"

static void push_word(struct step *step, unsigned depth, unsigned size, uint64_t undefined)
{
    /* The slot is above the stack pointer by the time that it is written, and so not in the red zone. */
    uint64_t *sp = &step->cpu->gpr[RSP];
    *sp -= depth;
    store_word_undefined(step, *sp, size, undefined);
    *sp += depth;
}

void rule_push(struct step *step)
{
    unsigned size = step->form->operand_bytes;
    uint64_t undefined = step->form->operand_count ? get_undefined(step, 0) : step->shadow->flags;
    if (!step->form->operand_count)
        note_origin(step, step->shadow->flags_origin);
    push_word(step, size, size, undefined);
}

void rule_pop(struct step *step)
{
    uint64_t undefined = load_word_undefined(step, step->cpu->gpr[RSP], step->form->operand_bytes);
    if (step->form->operand_count)
        put(step, 0, undefined);
    else
        put_flags(step, undefined);
}

void rule_enter(struct step *step)
{
    unsigned size = step->form->operand_bytes, level = step->insn->bytes[step->form->length - 1] % 32;
    if (level > 1)
        check_pointer(step, RBP, ~0UL);
    push_word(step, size, size, get_gpr(step, RBP, 0, size).undefined);
    for (unsigned i = 1; i <= level; i++) {
        guest_addr outer = step->cpu->gpr[RBP] - i * size;
        push_word(step, (i + 1) * size, size, i < level ? load_word_undefined(step, outer, size) : 0);
    }
    put_gpr(step, RBP, 0, size, 0);
}

void rule_leave(struct step *step)
{
    unsigned size = step->form->operand_bytes;
    check_pointer(step, RBP, ~0UL);
    put_gpr(step, RBP, 0, size, load_word_undefined(step, step->cpu->gpr[RBP], size));
}

void rule_transfer(struct step *step)
{
    enum flow flow = step->form->flow;
    bool undefined = flow == FLOW_RETURN ? load_word_undefined(step, step->cpu->gpr[RSP], sizeof(guest_addr))
                                         : get_undefined(step, 0);
    if (undefined) {
        report_value(step, step->origin);
        if (flow != FLOW_RETURN && step->form->operands[0].kind == OPERAND_GPR)
            put(step, 0, 0);
    }
    if (flow == FLOW_CALL || flow == FLOW_CALL_INDIRECT)
        push_word(step, sizeof(guest_addr), sizeof(guest_addr), 0);
}

void rule_loop(struct step *step)
{
    unsigned size = step->form->address.narrow ? 4 : 8;
    bool counts = step->plan->effects.gprs_written;
    struct bits count = get_gpr(step, RCX, 0, size);
    struct bits goes_on = bits_not(are_equal(count, known(counts)));
    if (step->form->flags_read)
        goes_on = bits_and(
            goes_on, get_condition(step, 2 * IF_ZERO + (step->form->mnemonic == ZYDIS_MNEMONIC_LOOPNE)));
    if (goes_on.undefined) {
        report_condition(step, step->origin);
        step->shadow->flags &= ~step->form->flags_read;
        step->shadow->gpr[RCX] &= ~ones(size);
        count.undefined = 0;
    }
    if (counts)
        put_gpr(step, RCX, 0, size, bits_subtract(count, known(1)).undefined);
}
