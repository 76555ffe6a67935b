#include "tools/memcheck/x86/trial.h"

#include <string.h>
#include <xmmintrin.h>

#include "linux/mappings.h"
#include "tools/x86/code.h"
#include "translate/translate.h"

static void copy_scalars(struct cpu *cpu, struct register_shadow *shadow, const struct cpu *from_cpu,
                         const struct register_shadow *from)
{
    memcpy(cpu, from_cpu, offsetof(struct cpu, vector));
    memcpy(shadow->gpr, from->gpr, sizeof shadow->gpr);
    memcpy(shadow->gpr_origin, from->gpr_origin, sizeof shadow->gpr_origin);
    shadow->flags = from->flags;
    shadow->flags_origin = from->flags_origin;
    shadow->decided = from->decided;
}

static void copy_vectors(struct cpu *cpu, struct register_shadow *shadow, const struct cpu *from_cpu,
                         const struct register_shadow *from)
{
    size_t count = vector_register_count();
    memcpy(cpu->vector, from_cpu->vector, count * sizeof cpu->vector[0]);
    memcpy(shadow->vector, from->vector, count * sizeof shadow->vector[0]);
    memcpy(shadow->lane_tracked, from->lane_tracked, sizeof shadow->lane_tracked);
    memcpy(shadow->lane_origin, from->lane_origin, count * sizeof shadow->lane_origin[0]);
    shadow->uppers_tracked = from->uppers_tracked;
}

void trial_start(struct trial *trial)
{
    copy_scalars(&trial->cpu, &trial->shadow, &vcpu.cpu, &register_shadow);
    trial->has_vectors = trial->failed = false;
    trial->written = trial->suspects = trial->meant = trial->store_count = trial->exceptions = 0;
}

void trial_copy(struct trial *to, const struct trial *from)
{
    copy_scalars(&to->cpu, &to->shadow, &from->cpu, &from->shadow);
    if (from->has_vectors)
        copy_vectors(&to->cpu, &to->shadow, &from->cpu, &from->shadow);
    to->has_vectors = from->has_vectors;
    to->failed = from->failed;
    to->exceptions = from->exceptions;
    to->written = from->written;
    to->suspects = from->suspects;
    to->meant = from->meant;
    to->store_count = from->store_count;
    memcpy(to->stores, from->stores, from->store_count * sizeof to->stores[0]);
}

void trial_take_vectors(struct trial *trial)
{
    if (!trial->has_vectors)
        copy_vectors(&trial->cpu, &trial->shadow, &vcpu.cpu, &register_shadow);
    trial->has_vectors = true;
}

bool trial_commit(const struct trial *trial)
{
    const struct trial_store *end = trial->stores + trial->store_count;
    for (const struct trial_store *store = trial->stores; store < end; store++)
        if (mapped_length(store->address, store->size, PROT_WRITE) < store->size)
            return false;
    guest_addr lowest_sp = vcpu.cpu.gpr[RSP], sp = trial->cpu.gpr[RSP];
    copy_scalars(&vcpu.cpu, &register_shadow, &trial->cpu, &trial->shadow);
    if (trial->has_vectors)
        copy_vectors(&vcpu.cpu, &register_shadow, &trial->cpu, &trial->shadow);
    for (const struct trial_store *store = trial->stores; store < end; store++) {
        guest_write(store->address, store->value, store->size);
        shadow_store(store->address, store->size, store->undefined, store->origin);
        if (store->pushed)
            lowest_sp = MIN(lowest_sp, store->address);
    }
    if (trial->exceptions)
        _mm_setcsr(_mm_getcsr() | trial->exceptions);
    if (lowest_sp < sp)
        shadow_set_undefined(lowest_sp, sp - lowest_sp, 0);
    return true;
}

void trial_overlay(const struct trial *trial, guest_addr address, size_t size, uint8_t *bytes, bool values)
{
    for (const struct trial_store *store = trial->stores; store < trial->stores + trial->store_count;
         store++) {
        guest_addr start = MAX(address, store->address),
                   end = MIN(address + size, store->address + store->size);
        if (start < end)
            memcpy(bytes + (start - address),
                   (values ? store->value : store->undefined) + (start - store->address), end - start);
    }
}

void trial_add_store(struct step *step, guest_addr address, size_t size, const uint8_t *undefined)
{
    struct trial *trial = step->trial;
    if (trial->store_count == MAX_TRIAL_STORES || size > MAX_TRIAL_STORE_BYTES ||
        shadow_first_inaccessible(address, size) < size) {
        trial->failed = true;
        return;
    }
    struct trial_store *store = &trial->stores[trial->store_count++];
    *store = (struct trial_store){address, size, step->plan->row.rule == RULE_PUSH, .origin = step->origin};
    memcpy(store->undefined, undefined, size);
}

bool trial_fetch(const struct trial *trial, struct x86_insn *insn)
{
    return code_decode(trial->cpu.rip, insn);
}

bool trial_accepts(const struct x86_insn *insn)
{
    const struct x86_form *form = insn->form;
    struct plan *plan = plan_of(insn);
    const struct effects *effects = &plan->effects;
    if (form->flow != FLOW_PLAIN)
        return form->flow == FLOW_JUMP;
    if (effects->always_step || effects->is_masked || form->uses_x87 || form->locked || effects->masks_read ||
        effects->masks_written)
        return false;
    switch (plan->row.rule) {
    case RULE_NOTHING:
    case RULE_LEA:
        return true;
    case RULE_PUSH:
    case RULE_POP:
    case RULE_LEAVE:
        return form->operand_bytes == 8 && form->operand_count && form->operands[0].kind != OPERAND_OTHER;
    case RULE_EXCHANGE:
        return !plan->accesses_memory && plan_thunk(plan, insn);
    case RULE_GENERAL: /* of these, only those on vectors are sure not to trap */
        return effects->vector_count && plan_thunk(plan, insn);
    case RULE_ENTER:
    case RULE_ZERO_VECTORS:
    case RULE_COMPARE_EXCHANGE_PAIR:
        return false;
    default:
        return plan_thunk(plan, insn);
    }
}

static void read_operand(struct step *step, const struct x86_operand *operand, union wide *value)
{
    if (operand->kind == OPERAND_GPR)
        value->words[0] = step->cpu->gpr[operand->reg] >> 8 * operand->offset;
    else if (operand->kind == OPERAND_VECTOR)
        memcpy(value, step->cpu->vector[operand->reg], sizeof *value);
    else if (operand->kind == OPERAND_MEMORY)
        load_value(step, x86_effective_address(step->insn, step->cpu), operand->size, value->bytes);
    else
        value->words[0] = step->insn->imm;
}

static void write_operand(struct step *step, const struct x86_operand *operand, const union wide *value)
{
    struct trial *trial = step->trial;
    if (operand->kind == OPERAND_GPR) {
        uint64_t *reg = &step->cpu->gpr[operand->reg];
        uint64_t changed = operand->size < 4 ? ones(operand->size) << 8 * operand->offset : ~0UL;
        *reg = (*reg & ~changed) | (value->words[0] << 8 * operand->offset & changed);
    } else if (operand->kind == OPERAND_VECTOR) {
        uint8_t *reg = step->cpu->vector[operand->reg];
        if (step->form->encoding != ENCODING_LEGACY)
            memset(reg, 0, VECTOR_BYTES);
        memcpy(reg + operand->offset, value->bytes + operand->offset, operand->size);
    } else {
        memcpy(trial->stores[trial->store_count - 1].value, value, operand->size);
    }
}

/* The exceptions that floating-point arithmetic raises belong to the trial, and must not trap. */
static void run_quietly(struct trial *trial, const struct thunk *thunk, struct thunk_frame *frame)
{
    unsigned before = _mm_getcsr();
    if ((before & _MM_MASK_MASK) != _MM_MASK_MASK) {
        trial->failed = true;
        return;
    }
    thunk_run(thunk, frame);
    unsigned raised = _mm_getcsr() & ~before;
    if (raised)
        _mm_setcsr(before);
    trial->exceptions |= raised;
}

/* Works out the values of the outputs from the state before the instruction. */
static void compute_values(struct step *step, struct thunk_frame *frame)
{
    const struct x86_form *form = step->form;
    struct cpu *cpu = step->cpu;
    frame->flags = cpu->rflags;
    for (int i = 0; i < form->operand_count; i++)
        if (form->operands[i].read)
            read_operand(step, &form->operands[i], &frame->operands[i]);
    switch (step->plan->row.rule) {
    case RULE_LEA:
        frame->operands[0].words[0] = x86_effective_address(step->insn, cpu) & ones(form->operand_bytes);
        break;
    case RULE_POP:
    case RULE_LEAVE:
        load_value(step, cpu->gpr[step->plan->row.rule == RULE_POP ? RSP : RBP], 8, frame->operands[0].bytes);
        break;
    case RULE_PUSH:
        break;
    default:
        if (!step->plan->effects.vector_count)
            thunk_run(plan_thunk(step->plan, step->insn), frame);
        else
            run_quietly(step->trial, plan_thunk(step->plan, step->insn), frame);
    }
}

static register_set listed_registers(const struct effects *effects, bool written)
{
    register_set set = written ? effects->gprs_written : effects->gprs_read;
    set |= (register_set)((written ? effects->flags_written : effects->flags_read) != 0) << FLAGS_MEMBER;
    for (const struct vector_effect *vector = effects->vectors;
         vector < effects->vectors + effects->vector_count; vector++)
        if (written ? vector->lanes_written : vector->lanes_read)
            set |= 1UL << (FIRST_VECTOR_MEMBER + vector->reg);
    return set;
}

bool trial_reads_suspect(const struct trial *trial, const struct x86_insn *insn)
{
    return trial->suspects && trial->suspects & listed_registers(effects_of(insn), false);
}

static bool holds_undefined(struct step *step, unsigned member)
{
    union wide undefined;
    if (member >= FIRST_VECTOR_MEMBER)
        return get_vector(step, member - FIRST_VECTOR_MEMBER, 0, cpu_vector_bytes, &undefined);
    return member == FLAGS_MEMBER ? step->shadow->flags : step->shadow->gpr[member];
}

static void follow_suspects(struct step *step, bool read_suspect)
{
    struct trial *trial = step->trial;
    register_set written = listed_registers(&step->plan->effects, true), suspects = 0;
    for (register_set rest = read_suspect ? written : 0; rest; rest &= rest - 1)
        if (holds_undefined(step, __builtin_ctzl(rest)))
            suspects |= rest & -rest;
    trial->written |= written;
    trial->suspects = (trial->suspects & ~written) | suspects;
    trial->meant = (trial->meant & ~written) | suspects;
}

void trial_return(struct trial *trial)
{
    struct step step = {.cpu = &trial->cpu, .trial = trial};
    load_value(&step, trial->cpu.gpr[RSP], sizeof trial->cpu.rip, (uint8_t *)&trial->cpu.rip);
    trial->cpu.gpr[RSP] += sizeof trial->cpu.rip;
}

void trial_run(struct trial *trial, const struct x86_insn *insn)
{
    const struct x86_form *form = insn->form;
    struct cpu *cpu = &trial->cpu;
    struct step step = {insn, form, plan_of(insn), cpu, &trial->shadow, .trial = trial};
    enum rule rule = step.plan->row.rule;
    cpu->rip = form->flow == FLOW_JUMP ? (guest_addr)insn->imm : insn->pc + form->length;
    if (rule == RULE_NOTHING || form->flow == FLOW_JUMP)
        return;
    if (step.plan->effects.vector_count)
        trial_take_vectors(trial);

    bool suspect = trial_reads_suspect(trial, insn);
    struct thunk_frame frame;
    compute_values(&step, &frame);
    apply_rule(&step);
    if (trial->failed)
        return;
    if (rule == RULE_PUSH) {
        cpu->gpr[RSP] -= 8;
        memcpy(trial->stores[trial->store_count - 1].value, frame.operands[0].bytes, 8);
    } else if (rule == RULE_POP || rule == RULE_LEAVE) {
        cpu->gpr[RSP] = cpu->gpr[rule == RULE_POP ? RSP : RBP] + 8;
    }
    /* Backwards: where two outputs share a register, the first one wins. */
    for (int i = form->operand_count - 1; i >= 0; i--)
        if (form->operands[i].written)
            write_operand(&step, &form->operands[i], &frame.operands[i]);
    cpu->rflags = (cpu->rflags & ~STATUS_FLAGS) | (frame.flags & STATUS_FLAGS);
    follow_suspects(&step, suspect);
    /* A stack pointer that leaps is a switch of stacks, which the translator has to see. */
    trial->failed |= cpu->gpr[RSP] - vcpu.cpu.gpr[RSP] + PAGE_BYTES > 2 * PAGE_BYTES;
}
