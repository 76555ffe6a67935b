#include "tools/memcheck/x86/plan.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tools/memcheck/x86/bits.h"

/* The immediate of a scalar instruction is not part of its form, so a form may have several thunks. */
struct plan_thunk {
    int64_t imm;
    const struct thunk *thunk;
    struct plan_thunk *next;
};

static struct x86_insn without_write_mask(const struct x86_insn *insn)
{
    enum { MASK_BYTE = 3, MASK_AND_ZEROING = 0x87 };
    struct x86_insn plain = *insn;
    if (insn->form->write_mask) {
        uint8_t bytes[sizeof insn->bytes];
        memcpy(bytes, insn->bytes, sizeof bytes);
        bytes[insn->form->prefix_bytes + MASK_BYTE] &= ~MASK_AND_ZEROING;
        /* A gather needs its mask, and then stays as it is. */
        x86_decode(bytes, sizeof bytes, insn->pc, &plain);
    }
    return plain;
}

static bool same_register(const struct x86_operand *a, const struct x86_operand *b)
{
    return a->kind == b->kind && a->kind <= OPERAND_MMX && a->reg == b->reg && a->offset == b->offset;
}

static uint8_t ignored_operands(const struct x86_insn *insn, const struct plan *plan)
{
    const struct x86_form *form = insn->form;
    const uint8_t *sources = plan->sources;
    if (plan->row.rule == RULE_DEFINE)
        return 0xff;
    if ((plan->row.traits & SELF_CANCELLING) && plan->source_count == 2 &&
        same_register(&form->operands[sources[0]], &form->operands[sources[1]]))
        return 1 << sources[0] | 1 << sources[1];
    if (plan->row.operation == OP_TERNARY) {
        unsigned table = (uint8_t)insn->imm;
        unsigned first = (table >> 4 ^ table) & 0x0f, second = (table >> 2 ^ table) & 0x33;
        unsigned third = (table >> 1 ^ table) & 0x55;
        return (first ? 0 : 1) | (second ? 0 : 2) | (third ? 0 : 4);
    }
    bool compares = form->mnemonic == ZYDIS_MNEMONIC_VCMPPS || form->mnemonic == ZYDIS_MNEMONIC_VCMPPD;
    bool always_or_never = (insn->imm & 11) == 11;
    return compares && always_or_never ? 1 << sources[0] | 1 << sources[1] : 0;
}

static void add_gpr(struct effects *effects, int reg, uint8_t read, uint8_t written)
{
    if (reg == RSP || reg == NO_GPR)
        return;
    effects->bytes_read[reg] |= read;
    effects->bytes_written[reg] |= written;
    effects->gprs_read |= (read != 0) << reg;
    effects->gprs_written |= (written != 0) << reg;
}

static void add_vector(struct effects *effects, uint8_t reg, uint16_t read, uint16_t written)
{
    int i = 0;
    while (i < effects->vector_count && effects->vectors[i].reg != reg)
        i++;
    if (!read && !written)
        return;
    INVARIANT(i < (int)COUNT_OF(effects->vectors));
    effects->vector_count = MAX(effects->vector_count, i + 1);
    effects->vectors[i].reg = reg;
    effects->vectors[i].lanes_read |= read;
    effects->vectors[i].lanes_written |= written;
}

static uint16_t lanes_of(unsigned offset, unsigned size)
{
    return low_bits((size + LANE_BYTES - 1) / LANE_BYTES) << offset / LANE_BYTES;
}

/* A scalar VEX instruction copies the upper lanes of its first source: to where they are, as often as not. */
static void add_vector_operand(const struct x86_form *form, struct plan *plan, int number, bool read)
{
    const struct x86_operand *operand = &form->operands[number];
    uint16_t lanes = lanes_of(operand->offset, operand->size);
    uint16_t reads = read ? lanes : 0, writes = 0;
    if (operand->written)
        writes = form->encoding == ENCODING_LEGACY ? lanes : UINT16_MAX;

    enum operation operation = plan->row.operation;
    bool scalar = plan->row.rule == RULE_VECTOR && (operation == OP_SCALAR || operation == OP_SCALAR_UNARY);
    if (scalar && form->encoding == ENCODING_VEX) {
        int first = plan->sources[0];
        uint16_t low = lanes_of(0, plan->row.element), upper = lanes_of(0, 16) & ~low;
        if (same_register(&form->operands[0], &form->operands[first]) && number <= first) {
            reads &= ~upper;
            writes &= ~upper;
        }
        if (number == first && operation == OP_SCALAR_UNARY)
            reads &= ~low;
    }
    add_vector(&plan->effects, operand->reg, reads, writes);
}

static void add_operand(const struct x86_form *form, struct plan *plan, int number)
{
    struct effects *effects = &plan->effects;
    const struct x86_operand *operand = &form->operands[number];
    bool merges = number == 0 && form->write_mask && !form->zeroing && operand->kind == OPERAND_VECTOR;
    bool read = merges || (operand->read && !(plan->ignored >> number & 1));
    uint8_t bytes = low_bits(MIN(operand->size, 8)) << operand->offset;
    switch (operand->kind) {
    case OPERAND_GPR:
        if (operand->written && operand->size == 4)
            add_gpr(effects, operand->reg, form->may_skip_write ? 0xff : 0, 0xff);
        add_gpr(effects, operand->reg, read ? bytes : 0, operand->written ? bytes : 0);
        break;
    case OPERAND_VECTOR:
        add_vector_operand(form, plan, number, read);
        break;
    case OPERAND_MASK:
        effects->masks_read |= read << operand->reg;
        effects->masks_written |= operand->written << operand->reg;
        break;
    case OPERAND_MEMORY:
        plan->accesses_memory = true;
        effects->reads_memory = operand->read;
        effects->writes_memory = operand->written;
        effects->memory_bytes = operand->size;
        break;
    default:
        break;
    }
}

static void add_address(const struct x86_address *address, struct effects *effects)
{
    uint8_t bytes = address->narrow ? 0x0f : 0xff;
    add_gpr(effects, address->base, bytes, 0);
    if (address->vector_index)
        add_vector(effects, address->index, UINT16_MAX, 0);
    else
        add_gpr(effects, address->index, bytes, 0);
}

static bool needs_step(const struct x86_form *form, const struct plan *plan)
{
    switch (plan->row.rule) {
    case RULE_STRING:
    case RULE_TABLE_LOOKUP:
    case RULE_LINE_STORE:
    case RULE_SAVE_STATE:
    case RULE_RESTORE_STATE:
    case RULE_ENTER:
        return true;
    case RULE_MASKED_MOVE:
        return !form->address.present;
    case RULE_GATHER:
        return form->encoding != ENCODING_VEX || form->segment;
    case RULE_ZERO_VECTORS:
        return !plan->effects.clears_uppers;
    case RULE_POP:
        return plan->accesses_memory;
    case RULE_BIT_TEST:
        return plan->accesses_memory && form->operands[1].kind == OPERAND_GPR;
    default:
        break;
    }
    unsigned size = plan->effects.memory_bytes;
    bool usual_size = size == 10 || (size && size <= VECTOR_BYTES && !(size & (size - 1)));
    return plan->accesses_memory && !usual_size;
}

static void describe_shape(const struct x86_form *form, struct plan *plan)
{
    struct effects *effects = &plan->effects;
    struct row row = plan->row;
    effects->is_masked = plan->accesses_memory &&
                         (form->write_mask || row.rule == RULE_MASKED_MOVE || row.rule == RULE_GATHER);
    if (row.rule == RULE_GATHER) {
        effects->element_bytes = form->operands[form->operands[0].kind != OPERAND_MEMORY].size;
        effects->index_bytes = form->opcode & 1 ? 8 : 4;
        effects->index_count = form->vector_bytes / MAX(effects->element_bytes, effects->index_bytes);
    } else if (row.rule == RULE_VECTOR && !plan->ignored) {
        effects->element_bytes = row.element;
        if (row.operation == OP_SMEAR && (row.element == 4 || row.element == 8))
            effects->vector_shape = SHAPE_SMEAR;
        else if (row.operation == OP_PERMUTE || row.operation == OP_COPY ||
                 (row.operation >= OP_INDEX_FIRST && plan->source_count == 1))
            effects->vector_shape = SHAPE_SHUFFLE;
    }
}

static void list_effects(const struct x86_form *form, struct plan *plan)
{
    struct effects *effects = &plan->effects;
    if (plan->row.rule == RULE_NOTHING)
        return;
    for (int i = 0; i < form->operand_count; i++)
        add_operand(form, plan, i);
    if (plan->accesses_memory || plan->row.rule == RULE_LEA)
        add_address(&form->address, effects);
    if (form->write_mask)
        effects->masks_read |= 1 << form->write_mask;
    effects->flags_written = form->flags_written;
    effects->flags_read = plan->row.rule == RULE_DEFINE ? 0 : form->flags_read;
    bool may_keep_flags = !form->flags_killed && (plan->row.rule == RULE_SHIFT || form->repeated);
    if (may_keep_flags)
        effects->flags_read |= form->flags_written;
    effects->uses_x87 = form->uses_x87;
    effects->clears_uppers = form->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER;
    describe_shape(form, plan);
    effects->always_step = needs_step(form, plan);
}

struct plan *make_plan(const struct x86_insn *insn)
{
    struct plan *plan = allocate(sizeof *plan);
    const struct x86_form *plain = without_write_mask(insn).form;
    plan->row = row_of(plain);
    for (int i = 0; i < plain->operand_count; i++)
        if (plain->operands[i].read && plain->operands[i].kind != OPERAND_IMMEDIATE)
            plan->sources[plan->source_count++] = i;
    plan->ignored = ignored_operands(insn, plan);
    list_effects(insn->form, plan);

    void *first = NULL;
    if (__atomic_compare_exchange_n(&insn->form->notes, &first, plan, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return plan;
    free(plan);
    return first;
}

const struct effects *effects_of(const struct x86_insn *insn)
{
    return &plan_of(insn)->effects;
}

const struct thunk *plan_thunk(struct plan *plan, const struct x86_insn *insn)
{
    for (const struct plan_thunk *entry = plan->thunks; entry; entry = entry->next)
        if (entry->imm == insn->imm)
            return entry->thunk;
    struct x86_insn plain = without_write_mask(insn);
    struct plan_thunk *entry = allocate(sizeof *entry);
    *entry = (struct plan_thunk){.imm = insn->imm, .thunk = thunk_make(&plain), .next = plan->thunks};
    while (!atomic_compare_exchange_weak(&plan->thunks, &entry->next, entry))
        ;
    return entry->thunk;
}
