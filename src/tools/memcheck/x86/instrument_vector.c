/* The tracked path for vectors whose spare lanes are undefined, and the filter for gathers. The added code is
 * SSE that leaves the upper parts of registers alone, and takes a wider vector 16 bytes at a time. */

#include "base/options.h"
#include "tools/memcheck/x86/instrumenting.h"

enum { PART_BYTES = 16, PART_LANES = PART_BYTES / LANE_BYTES, SUM = 6, TERM = 7 };

static _Alignas(PART_BYTES) const uint64_t zeroes[2], ones[2] = {~0UL, ~0UL};

void spill_vector(struct builder *b, unsigned reg, bool restore)
{
    static PER_THREAD _Alignas(PART_BYTES) uint8_t saved[16][PART_BYTES];
    emit_mem(b->code, restore ? OP_LOAD_XMM : OP_STORE_XMM, 4, (int)reg, mem_thread(saved[reg]));
}

static struct mem bits_of(unsigned reg, unsigned at)
{
    return mem_thread(&register_shadow.vector[reg][at]);
}

static struct mem tracking_of(unsigned reg, unsigned at)
{
    return mem_thread(&register_shadow.lane_tracked[reg][at / LANE_BYTES]);
}

static unsigned part_lanes(unsigned at)
{
    return ((1U << PART_LANES) - 1) << at / LANE_BYTES;
}

static void load_part(struct builder *b, unsigned into, unsigned reg, unsigned at)
{
    emit_mem(b->code, OP_PMOVSXBD, 4, (int)into, tracking_of(reg, at));
    emit_mem(b->code, OP_PAND, 4, (int)into, bits_of(reg, at));
}

/* Destroys `from`. Only the lanes that have undefined bits are then tracked. */
static void store_part(struct builder *b, unsigned reg, unsigned at, int from)
{
    emit_mem(b->code, OP_STORE_XMM, 4, from, bits_of(reg, at));
    emit_mem(b->code, OP_PCMPEQD, 4, from, mem_near(zeroes));
    emit_mem(b->code, OP_PXOR, 4, from, mem_near(ones));
    emit_reg(b->code, OP_PACKSSDW, 4, from, from);
    emit_reg(b->code, OP_PACKSSWB, 4, from, from);
    emit_mem(b->code, OP_STORE_XMM_LOW, 4, from, tracking_of(reg, at));
    known.clean_lanes[reg] &= ~part_lanes(at);
    known.tracked_lanes[reg] &= ~part_lanes(at);
    known.suspect_vectors |= 1U << reg;
    known.plain_vectors &= ~(1U << reg);
    if (at)
        note_tracked_uppers(b);
}

void zero_untracked_lanes(struct builder *b, unsigned reg, unsigned bytes)
{
    spill_vector(b, TERM, false);
    for (unsigned at = 0; at < bytes; at += PART_BYTES) {
        load_part(b, TERM, reg, at);
        emit_mem(b->code, OP_STORE_XMM, 4, TERM, bits_of(reg, at));
    }
    spill_vector(b, TERM, true);
}

void untrack_defined_lanes(struct builder *b, const struct effects *effects)
{
    for (const struct vector_effect *vector = effects->vectors;
         vector < effects->vectors + effects->vector_count; vector++) {
        unsigned lanes = vector->lanes_read & ~known.clean_lanes[vector->reg];
        if (!lanes)
            continue;
        zero_untracked_lanes(b, vector->reg, (32 - __builtin_clz(lanes)) * LANE_BYTES);
        borrow_flags(b);
        for (unsigned rest = lanes; rest; rest &= rest - 1)
            require_zero(b, bits_of(vector->reg, __builtin_ctz(rest) * LANE_BYTES), LANE_BYTES, TO_STEP);
        give_back(b, EVERYTHING);
        define_lanes(b, vector->reg, lanes);
    }
}

static void smear(struct builder *b, const struct effects *effects, struct mem shadow)
{
    const struct x86_form *form = b->now->insn.form;
    spill_vector(b, SUM, false);
    spill_vector(b, TERM, false);
    for (unsigned at = 0; at < form->operands[0].size; at += PART_BYTES) {
        emit_reg(b->code, OP_PXOR, 4, SUM, SUM);
        for (const struct x86_operand *from = form->operands; from < form->operands + form->operand_count;
             from++) {
            if (from->kind == OPERAND_MEMORY)
                emit_mem(b->code, OP_LOAD_XMM, 4, TERM, mem_offset(shadow, at));
            else if (from->kind == OPERAND_VECTOR && from->read &&
                     part_lanes(at) & ~known.clean_lanes[from->reg])
                load_part(b, TERM, from->reg, at);
            else
                continue;
            emit_reg(b->code, OP_POR, 4, SUM, TERM);
        }
        emit_mem(b->code, effects->element_bytes == 8 ? OP_PCMPEQQ : OP_PCMPEQD, 4, SUM, mem_near(zeroes));
        emit_mem(b->code, OP_PXOR, 4, SUM, mem_near(ones));
        store_part(b, form->operands[0].reg, at, SUM);
    }
    spill_vector(b, SUM, true);
    spill_vector(b, TERM, true);
}

/* Runs the instruction itself, with the shadows in its registers. */
static void shuffle(struct builder *b, struct mem guest, enum gpr scratch)
{
    const struct x86_insn *insn = &b->now->insn;
    const struct x86_form *form = insn->form;
    unsigned used = 0;
    for (unsigned i = 0; i < form->operand_count; i++)
        used |= form->operands[i].kind == OPERAND_VECTOR ? 1U << form->operands[i].reg : 0;
    for (unsigned rest = used; rest; rest &= rest - 1) {
        spill_vector(b, __builtin_ctz(rest), false);
        load_part(b, __builtin_ctz(rest), __builtin_ctz(rest), 0);
    }
    if (form->address.present) {
        emit_mem(b->code, OP_LEA, 8, scratch, guest);
        emit_readdressed(b->code, insn, shadow_operand(mem_at(scratch, 0)));
    } else {
        emit_bytes(b->code, insn->bytes, form->length);
    }
    store_part(b, form->operands[0].reg, 0, form->operands[0].reg);
    for (unsigned rest = used; rest; rest &= rest - 1)
        spill_vector(b, __builtin_ctz(rest), true);
}

static bool is_supported(const struct x86_form *form, const struct effects *effects)
{
    unsigned size = form->operands[0].size;
    if (!effects->vector_shape || options.track_origins || form->encoding > ENCODING_VEX ||
        form->operands[0].kind != OPERAND_VECTOR)
        return false;
    for (const struct x86_operand *operand = form->operands; operand < form->operands + form->operand_count;
         operand++) {
        bool fits = effects->vector_shape == SHAPE_SMEAR ? operand->size == size && size >= PART_BYTES
                                                         : operand->offset + operand->size <= PART_BYTES;
        if (operand->kind != OPERAND_IMMEDIATE &&
            !(fits && (operand->kind == OPERAND_VECTOR || operand->kind == OPERAND_MEMORY)))
            return false;
    }
    /* A load with a wrong alignment must fault as the guest's, not here. */
    return effects->vector_shape == SHAPE_SMEAR || form->encoding == ENCODING_VEX ||
           effects->memory_bytes < PART_BYTES;
}

static bool reads_suspect_vector(const struct effects *effects)
{
    for (unsigned i = 0; i < effects->vector_count; i++) {
        const struct vector_effect *vector = &effects->vectors[i];
        if (known.suspect_vectors >> vector->reg & 1 && vector->lanes_read & ~known.clean_lanes[vector->reg])
            return true;
    }
    return false;
}

bool carry_vector_instruction(struct builder *b, const struct effects *effects, bool expected)
{
    const struct x86_form *form = b->now->insn.form;
    if (!effects->vector_count || !(expected || reads_suspect_vector(effects)) ||
        !is_supported(form, effects))
        return false;
    struct mem guest = {0};
    enum gpr scratch = NO_GPR;
    if (form->address.present) {
        require_defined_address(b);
        guest = build_address(b);
        borrow_flags(b);
        scratch = borrow(b, form->gprs_used);
        require_accessible(b, guest, effects->memory_bytes, false, scratch);
    }
    if (effects->vector_shape == SHAPE_SMEAR)
        smear(b, effects, shadow_operand(guest));
    else
        shuffle(b, guest, scratch);
    if (form->encoding == ENCODING_VEX)
        define_lanes(b, form->operands[0].reg,
                     (uint16_t)(~0U << MAX(form->operands[0].size, PART_BYTES) / LANE_BYTES));
    give_back(b, EVERYTHING);
    return true;
}

void filter_gather(struct builder *b, const struct effects *effects)
{
    static PER_THREAD _Alignas(VECTOR_BYTES) uint8_t indices[VECTOR_BYTES];
    const struct x86_insn *insn = &b->now->insn;
    const struct x86_address *address = &insn->form->address;
    emit_vector_store(b->code, effects->index_count * effects->index_bytes, address->index,
                      mem_thread(indices));
    borrow_flags(b);
    enum gpr index = borrow(b, insn->form->gprs_used);
    struct mem element = {address->base, (int8_t)index, address->scale, .narrow = address->narrow,
                          .disp = insn->disp};
    for (unsigned i = 0; i < effects->index_count; i++) {
        emit_mem(b->code, effects->index_bytes == 8 ? OP_LOAD : OP_MOVSXD, 8, index,
                 mem_thread(indices + (size_t)i * effects->index_bytes));
        require_zero(b, shadow_operand(element), effects->element_bytes, TO_STEP);
    }
    give_back(b, EVERYTHING);
}
