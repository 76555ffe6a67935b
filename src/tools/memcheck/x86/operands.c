/* The rules' access to operands other than general registers. */
#include <string.h>

#include "tools/memcheck/x86/machine.h"

PER_THREAD struct register_shadow register_shadow;

struct bits get_other(struct step *step, int number, bool with_value)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind == OPERAND_MASK)
        return get_mask(step, operand->reg, ~0UL);
    if (operand->kind != OPERAND_MEMORY)
        return known(0);
    struct bits word = with_value ? load_word(step, step->address, operand->size)
                                  : (struct bits){0, load_word_undefined(step, step->address, operand->size)};
    step->loaded = word.undefined;
    return word;
}

void put_other(struct step *step, int number, uint64_t undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind == OPERAND_MEMORY)
        update_word_undefined(step, step->address, operand->size, step->loaded, undefined);
    else if (operand->kind == OPERAND_MASK)
        put_mask(step, operand->reg, undefined);
}

bool get_vector(struct step *step, int reg, unsigned offset, unsigned size, union wide *undefined)
{
    const struct register_shadow *shadow = step->shadow;
    const uint32_t *lanes = (const uint32_t *)shadow->vector[reg];
    bool any = false;
    for (unsigned lane = offset / LANE_BYTES; lane * LANE_BYTES < offset + size; lane++) {
        undefined->lanes[lane] = lanes[lane] & (uint32_t)(int8_t)shadow->lane_tracked[reg][lane];
        if (!any && undefined->lanes[lane]) {
            any = true;
            note_origin(step, shadow->lane_origin[reg][lane]);
        }
    }
    return any;
}

void put_vector(struct step *step, int reg, unsigned offset, unsigned size, const union wide *undefined)
{
    struct register_shadow *shadow = step->shadow;
    uint32_t *lanes = (uint32_t *)shadow->vector[reg];
    for (unsigned lane = offset / LANE_BYTES; lane * LANE_BYTES < offset + size; lane++) {
        lanes[lane] = undefined->lanes[lane];
        shadow->lane_tracked[reg][lane] = all_if(lanes[lane]);
        shadow->lane_origin[reg][lane] = step->origin;
        shadow->uppers_tracked |= lanes[lane] && lane * LANE_BYTES >= 16 && reg < 16;
    }
}

static void spell_out_broadcast(const struct step *step, unsigned size, union wide *wide)
{
    for (unsigned at = size; step->form->broadcast && at < step->form->vector_bytes; at += size)
        memcpy(wide->bytes + at, wide->bytes, size);
}

bool get_wide_undefined(struct step *step, int number, union wide *undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    *undefined = (union wide){0};
    if (operand->kind == OPERAND_MEMORY) {
        load_operand_undefined(step, MIN(operand->size, VECTOR_BYTES), undefined->bytes);
        spell_out_broadcast(step, operand->size, undefined);
        uint64_t any = 0;
        for (size_t i = 0; i < COUNT_OF(undefined->words); i++)
            any |= undefined->words[i];
        if (!(step->plan->ignored >> number & 1))
            return any;
        *undefined = (union wide){0};
    }
    if (step->plan->ignored >> number & 1)
        return false;
    if (operand->kind == OPERAND_VECTOR) {
        bool any = get_vector(step, operand->reg, operand->offset, operand->size, undefined);
        if (operand->size < LANE_BYTES)
            undefined->lanes[0] &= ones(operand->size);
        return any;
    }
    if (operand->kind != OPERAND_MMX)
        return (undefined->words[0] = get(step, number).undefined);
    memcpy(undefined->bytes + operand->offset, step->shadow->x87[operand->reg] + operand->offset,
           operand->size);
    if (undefined->words[0])
        note_origin(step, step->shadow->x87_origin[operand->reg]);
    return undefined->words[0];
}

void get_wide_value(struct step *step, int number, union wide *value)
{
    const struct x86_operand *operand = &step->form->operands[number];
    *value = (union wide){0};
    if (step->plan->ignored >> number & 1)
        return;
    if (operand->kind == OPERAND_VECTOR) {
        memcpy(value->bytes, step->cpu->vector[operand->reg], VECTOR_BYTES);
    } else if (operand->kind == OPERAND_MEMORY) {
        load_operand_value(step, operand->size, value->bytes);
        spell_out_broadcast(step, operand->size, value);
    } else {
        value->words[0] = operand->kind == OPERAND_MMX ? mmx_value(operand->reg) : get(step, number).value;
    }
}

void put_wide(struct step *step, int number, const union wide *undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind == OPERAND_MEMORY) {
        store_operand_undefined(step, MIN(operand->size, VECTOR_BYTES), undefined->bytes);
    } else if (operand->kind == OPERAND_MMX) {
        uint64_t whole[2] = {undefined->words[0], 0};
        memcpy(step->shadow->x87[operand->reg], whole, sizeof whole);
        step->shadow->x87_origin[operand->reg] = step->origin;
        retrack_x87(step->shadow);
    } else if (operand->kind != OPERAND_VECTOR) {
        put(step, number, undefined->words[0]);
    } else if (step->form->encoding == ENCODING_LEGACY) {
        put_vector(step, operand->reg, operand->offset, operand->size, undefined);
    } else {
        union wide kept = *undefined;
        if (operand->size < LANE_BYTES)
            kept.lanes[0] &= ones(operand->size);
        memset(step->shadow->lane_tracked[operand->reg], 0, LANE_COUNT);
        put_vector(step, operand->reg, 0, operand->size, &kept);
    }
}

struct bits get_condition(struct step *step, unsigned code)
{
    const struct register_shadow *shadow = step->shadow;
    struct bits holds = condition_of((struct bits){step->cpu->rflags, shadow->flags}, &shadow->decided, code);
    if (holds.undefined)
        note_origin(step, shadow->flags_origin);
    return holds;
}
