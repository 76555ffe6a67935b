#include "tools/memcheck/x86/step.h"

#include <string.h>

#include "linux/mappings.h"
#include "linux/signals.h"
#include "tools/intercept.h"
#include "tools/memcheck/x86/machine.h"
#include "translate/translate.h"

void rule_nothing(struct step *step)
{
    (void)step;
}

void rule_define(struct step *step)
{
    for (int i = 0; i < step->form->operand_count; i++)
        if (step->form->operands[i].written)
            put(step, i, 0);
}

void rule_general(struct step *step)
{
    const struct x86_form *form = step->form;
    union wide undefined;
    bool any = step->shadow->flags & form->flags_read;
    if (any)
        note_origin(step, step->shadow->flags_origin);
    if (form->write_mask)
        any |= get_mask(step, form->write_mask, ~0UL).undefined != 0;
    for (int i = 0; i < form->operand_count; i++)
        if (form->operands[i].read)
            any |= get_wide_undefined(step, i, &undefined);

    memset(&undefined, any ? SHADOW_UNDEFINED : SHADOW_DEFINED, sizeof undefined);
    for (int i = 0; i < form->operand_count; i++) {
        const struct x86_operand *operand = &form->operands[i];
        bool upper_half_may_stay = form->may_skip_write && operand->kind == OPERAND_GPR && operand->size == 4;
        if (operand->written && upper_half_may_stay)
            put_gpr(step, operand->reg, 0, 8, step->shadow->gpr[operand->reg] | all_if(any));
        else if (operand->written)
            put_wide(step, i, &undefined);
    }
    put_flags(step, all_if(any));
}

/* The C library's own string routines branch on bytes past the end, and check the length afterwards. Where
 * they have no names to be replaced by, what they find in a vector is taken on trust. */
static void trust_string_code(struct step *step)
{
    const struct effects *effects = &step->plan->effects;
    uint64_t none = 0, *result = effects->gprs_written
                                     ? &step->shadow->gpr[__builtin_ctz(effects->gprs_written)]
                                     : &none;
    if (!(*result || step->shadow->flags & effects->flags_written) ||
        !intercept_has_nameless_string_code(step->insn->pc))
        return;
    *result = 0;
    put_flags(step, 0);
}

/* A handler may mend a fault and run the instruction again, so a rule that changes its own inputs has to
 * wait. */
static bool will_be_restarted(const struct step *step)
{
    const struct effects *effects = &step->plan->effects;
    bool changes_inputs = effects->writes_memory || effects->gprs_read & effects->gprs_written ||
                          effects->flags_read & effects->flags_written ||
                          (effects->vector_count && step->form->operands[0].read);
    return effects->reads_memory && changes_inputs && !effects->always_step && !step->trial &&
           signals_handle_faults() &&
           !guest_can_access(step->address, effects->memory_bytes, effects->writes_memory);
}

/* LLVM makes a choice between two floating-point constants into such a load, even for a payload that is
 * absent. */
static bool reads_constant_table(const struct step *step)
{
    const struct effects *effects = &step->plan->effects;
    struct mapping mapping;
    return effects->reads_memory && effects->memory_bytes >= 4 &&
           effects->memory_bytes == step->form->address.scale &&
           mapping_at(x86_effective_address(step->insn, step->cpu), &mapping) &&
           mapping.kind == MAPPING_FILE && !mapping.shared && !(mapping.protection & PROT_WRITE);
}

/* glibc's strspn and strcspn look up four bytes at a time in a table on the stack, terminator or not. */
static bool reads_set_of_bytes(const struct step *step)
{
    const struct x86_address *address = &step->form->address;
    const uint64_t *undefined = step->shadow->gpr;
    if (step->plan->effects.memory_bytes != 1 || step->form->writes_memory || address->base == NO_GPR ||
        address->index == NO_GPR || address->scale != 1 || step->insn->disp)
        return false;
    int byte = undefined[address->base] ? address->base : address->index;
    int table = address->base + address->index - byte;
    /* The table is all that their frames hold. */
    return undefined[byte] && undefined[byte] <= UINT8_MAX && !undefined[table] &&
           step->cpu->gpr[RSP] - step->cpu->gpr[table] <= RED_ZONE_BYTES &&
           intercept_has_nameless_string_code(step->insn->pc);
}

#define RULE_FUNCTION(upper, lower) rule_##lower,

void apply_rule(struct step *step)
{
    static void (*const rules[RULE_COUNT])(struct step *) = {FOR_EACH_RULE(RULE_FUNCTION)};
    step->form = step->insn->form;
    step->plan = plan_of(step->insn);
    if (step->plan->accesses_memory) {
        const struct x86_address *address = &step->form->address;
        uint64_t used_bits = address->narrow ? UINT32_MAX : UINT64_MAX;
        int index = address->vector_index ? NO_GPR : address->index;
        uint64_t *undefined = step->shadow->gpr;
        if (UNLIKELY(reads_set_of_bytes(step))) {
            step->chooses_constant = true;
        } else if (UNLIKELY(address->base != NO_GPR && undefined[address->base] & used_bits)) {
            /* One address is one error. */
            check_pointer(step, address->base, used_bits);
            if (index != NO_GPR)
                undefined[index] = 0;
        } else if (UNLIKELY(index != NO_GPR && undefined[index])) {
            step->chooses_constant = undefined[index] == 1 && reads_constant_table(step);
            if (step->chooses_constant)
                note_origin(step, step->shadow->gpr_origin[index]);
            else
                check_pointer(step, index, used_bits / address->scale);
        }
        step->address = x86_effective_address(step->insn, step->cpu);
        if (UNLIKELY(will_be_restarted(step)))
            return;
    }
    rules[step->plan->row.rule](step);
    if (UNLIKELY(step->plan->row.traits & SUMMARISES))
        trust_string_code(step);
}

bool step_instruction(const struct x86_insn *insn)
{
    struct step step = {.insn = insn, .cpu = &vcpu.cpu, .shadow = &register_shadow};
    apply_rule(&step);
    return step.moved_on;
}
