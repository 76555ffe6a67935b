/* The rules of vector instructions: fetching their operands, write masks, and masked memory. */
#include <string.h>

#include "base/options.h"
#include "tools/memcheck/x86/elements.h"

/* The elements that an EVEX write mask governs. */
struct masking {
    struct bits mask;
    unsigned size, count;
};

static struct masking masking_of(struct step *step, unsigned bytes)
{
    const struct x86_operand *target = &step->form->operands[0];
    struct row row = step->plan->row;
    struct masking masking = {.mask = known(~0UL)};
    masking.size = target->kind == OPERAND_MASK || row.traits & LOW_ELEMENT ? row.element : target->element;
    if (!masking.size)
        return masking;
    masking.count =
        row.traits & LOW_ELEMENT ? 1 : (target->kind == OPERAND_MASK ? bytes : target->size) / masking.size;
    /* An instruction that narrows its elements may fill only part of its destination. */
    const struct x86_operand *source = &step->form->operands[step->plan->sources[0]];
    if (step->plan->source_count == 1 && source->kind != OPERAND_GPR && source->element > masking.size)
        masking.count = MIN(masking.count, bytes / source->element);
    if (step->form->write_mask)
        masking.mask = get_mask(step, step->form->write_mask, low_bits(masking.count));
    return masking;
}

/* A mask that decides which bytes of memory change, or whether there is a fault, is a condition. */
static void check_write_mask(struct step *step, struct bits *mask)
{
    if (!mask->undefined)
        return;
    report_condition(step, step->shadow->mask_origin[step->form->write_mask]);
    step->shadow->mask[step->form->write_mask] &= ~mask->undefined;
    mask->undefined = 0;
}

static void mask_memory(struct step *step, struct masking *masking)
{
    const struct x86_form *form = step->form;
    const struct x86_operand *memory = form->operands;
    while (memory->kind != OPERAND_MEMORY)
        memory++;
    if (memory->written)
        check_write_mask(step, &masking->mask);
    enum operation operation = step->plan->row.operation;
    bool reorders =
        (operation >= OP_PERMUTE && operation < OP_COUNT_EACH && memory->size == form->vector_bytes) ||
        operation == OP_COUNT_ALL || operation == OP_PACK || operation == OP_SCAN ||
        (operation == OP_SMEAR && step->plan->row.element > masking->size);
    if (reorders && !form->broadcast)
        return;
    if (!form->broadcast && masking->count && memory->size >= masking->count * memory->element)
        enable_elements(step, masking->mask.value, memory->size / masking->count);
    else
        enable_elements(step, masking->mask.value != 0, memory->size);
}

static void apply_write_mask(struct step *step, const struct masking *masking, union wide *result)
{
    const struct x86_operand *target = &step->form->operands[0];
    union wide old = {0};
    if (!step->form->zeroing)
        get_vector(step, target->reg, 0, target->size, &old);
    for (unsigned i = 0; i < masking->count; i++) {
        unsigned at = i * masking->size;
        if (masking->mask.undefined >> i & 1)
            memset(result->bytes + at, SHADOW_UNDEFINED, masking->size);
        else if (!(masking->mask.value >> i & 1))
            memcpy(result->bytes + at, old.bytes + at, masking->size);
    }
}

/* A whole struct may pass through a register, and each field keeps the origin that it came with. */
static void copy_origins(struct step *step, const union wide *undefined)
{
    const struct x86_operand *to = &step->form->operands[0], *from = &step->form->operands[1];
    if (to->size != from->size || to->size < 16 || step->form->write_mask || step->trial)
        return;
    for (unsigned lane = 0; lane < to->size / LANE_BYTES; lane++) {
        if (!undefined->lanes[lane])
            continue;
        guest_addr address = step->address + lane * LANE_BYTES + __builtin_ctz(undefined->lanes[lane]) / 8;
        if (to->kind == OPERAND_MEMORY && address < GUEST_END)
            *origin_of(address) = step->shadow->lane_origin[from->reg][lane];
        else if (from->kind == OPERAND_MEMORY && address < GUEST_END)
            step->shadow->lane_origin[to->reg][lane] = *origin_of(address);
        else if (to->kind == from->kind)
            step->shadow->lane_origin[to->reg][lane] = step->shadow->lane_origin[from->reg][lane];
    }
}

void rule_vector(struct step *step)
{
    const struct x86_form *form = step->form;
    const struct plan *plan = step->plan;
    const struct x86_operand *target = &form->operands[0];
    enum operation operation = plan->row.operation;
    struct vector_inputs in;
    in.count = MIN(plan->source_count, MAX_SOURCES);
    in.bytes = form->vector_bytes ? form->vector_bytes : target->kind == OPERAND_MMX ? 8 : 16;
    bool to_mask = target->kind == OPERAND_MASK && operation != OP_PERMUTE;
    struct masking masking = {0};
    if (form->write_mask || to_mask)
        masking = masking_of(step, in.bytes);
    if (form->write_mask && plan->accesses_memory)
        mask_memory(step, &masking);

    bool any = operation == OP_SELECT && masking.mask.undefined;
    for (unsigned source = 0; source < in.count; source++)
        any |= get_wide_undefined(step, plan->sources[source], &in.undefined[source]);
    union wide result = {0};
    if (any) {
        for (unsigned source = 0; source < in.count && uses_values(operation); source++)
            get_wide_value(step, plan->sources[source], &in.value[source]);
        compute_vector(step, &in, &result);
    }

    if (to_mask) {
        uint64_t undefined = 0;
        for (unsigned i = 0; i < masking.count; i++)
            undefined |= (uint64_t)(result.bytes[i * masking.size] != 0) << i;
        put(step, 0, (undefined & most(masking.mask)) | masking.mask.undefined);
        return;
    }
    if (form->write_mask && target->kind == OPERAND_VECTOR && operation != OP_SELECT)
        apply_write_mask(step, &masking, &result);
    put_wide(step, 0, &result);
    if (any && operation == OP_COPY && options.track_origins)
        copy_origins(step, &result);
}

void rule_vector_test(struct step *step)
{
    union wide undefined[2], value[2];
    unsigned element = step->plan->row.element;
    uint64_t tested = !element ? ~0UL : element == 8 ? sign_bit(8) : sign_bit(8) | sign_bit(4);
    for (int i = 0; i < 2; i++) {
        get_wide_undefined(step, i, &undefined[i]);
        get_wide_value(step, i, &value[i]);
    }
    bool same = step->form->operands[1].kind == OPERAND_VECTOR &&
                step->form->operands[0].reg == step->form->operands[1].reg;
    struct bits shared = known(0), missing = known(0);
    for (unsigned word = 0; word < step->form->operands[0].size / 8; word++) {
        struct bits a = {value[0].words[word], undefined[0].words[word]};
        struct bits b = bits_mask((struct bits){value[1].words[word], undefined[1].words[word]}, tested);
        shared = bits_or(shared, any_set(bits_and(a, b)));
        missing = bits_or(missing, any_set(bits_and(bits_not(a), b)));
    }
    put_flags(step, (shared.undefined & FLAG_ZF) | (same ? 0 : missing.undefined & FLAG_CF));
}

void rule_zero_vectors(struct step *step)
{
    unsigned kept = step->plan->effects.clears_uppers ? 16 / LANE_BYTES : 0;
    for (int reg = 0; reg < 16; reg++)
        memset(step->shadow->lane_tracked[reg] + kept, 0, LANE_COUNT - kept);
    step->shadow->uppers_tracked = 0;
}

/* The sign bits of a register's first elements, which steer accesses and so must be defined. */
static uint64_t enabled_by_signs(struct step *step, int number, unsigned count, unsigned size)
{
    union wide undefined, value;
    uint64_t enabled = 0, unsure = 0;
    get_wide_undefined(step, number, &undefined);
    get_wide_value(step, number, &value);
    for (unsigned i = 0; i < count; i++) {
        enabled |= (uint64_t)(value.bytes[(i + 1) * size - 1] >> 7) << i;
        unsure |= undefined.bytes[(i + 1) * size - 1] >> 7;
    }
    if (unsure)
        report_condition(step, step->origin);
    step->origin = 0;
    return enabled;
}

void rule_masked_move(struct step *step)
{
    const struct x86_form *form = step->form;
    unsigned size = step->plan->row.element, bytes = form->operands[0].size;
    bool through_rdi = step->plan->row.operation == OP_STORE;
    union wide undefined;
    if (through_rdi)
        step->address = implicit_address(step, RDI, true);
    enable_elements(step, enabled_by_signs(step, 1, bytes / size, size), size);
    get_wide_undefined(step, through_rdi ? 0 : 2, &undefined);
    if (through_rdi)
        store_operand_undefined(step, bytes, undefined.bytes);
    else
        put_wide(step, 0, &undefined);
}

/* Gathers and scatters. */
void rule_gather(struct step *step)
{
    const struct x86_form *form = step->form;
    bool scatters = form->operands[0].kind == OPERAND_MEMORY;
    const struct effects *effects = &step->plan->effects;
    unsigned size = effects->element_bytes, index_size = effects->index_bytes, count = effects->index_count;
    uint64_t enabled;
    if (form->write_mask) {
        struct bits mask = get_mask(step, form->write_mask, low_bits(count));
        check_write_mask(step, &mask);
        enabled = mask.value;
    } else {
        enabled = enabled_by_signs(step, 2, count, size);
    }

    union wide data = {0}, unsure = {0}, indices;
    int index_reg = form->address.index, data_reg = form->operands[scatters].reg;
    memcpy(indices.bytes, step->cpu->vector[index_reg], sizeof indices);
    get_vector(step, index_reg, 0, count * index_size, &unsure);
    origin_id index_origin = step->origin;
    step->origin = 0;
    get_vector(step, data_reg, 0, count * size, &data);
    bool reported = false;
    for (; enabled; enabled &= enabled - 1) {
        unsigned i = __builtin_ctzl(enabled);
        if (element_at(&unsure, i, index_size) && !reported) {
            report_value(step, index_origin);
            reported = true;
        }
        guest_addr address =
            step->address +
            (uint64_t)sign_extend(element_at(&indices, i, index_size), index_size) * form->address.scale;
        if (scatters)
            store_word_undefined(step, address, size, element_at(&data, i, size));
        else
            set_element(&data, i, size, load_word_undefined(step, address, size));
    }

    if (!scatters)
        put_wide(step, 0, &data);
    if (form->write_mask)
        put_mask(step, form->write_mask, 0);
    else
        put_wide(step, 2, &(union wide){0});
}

/* Compress (OP_STORE) and expand. */
void rule_compress(struct step *step)
{
    const struct x86_form *form = step->form;
    unsigned size = step->plan->row.element, count = form->vector_bytes / size, packed = 0;
    bool compresses = step->plan->row.operation == OP_STORE;
    struct bits mask =
        form->write_mask ? get_mask(step, form->write_mask, low_bits(count)) : known(low_bits(count));
    if (step->plan->accesses_memory) {
        check_write_mask(step, &mask);
        enable_elements(step, low_bits(__builtin_popcountl(mask.value)), size);
    }
    union wide source, result = {0};
    get_wide_undefined(step, 1, &source);
    if (form->operands[0].kind == OPERAND_VECTOR && form->write_mask && !form->zeroing)
        get_vector(step, form->operands[0].reg, 0, form->vector_bytes, &result);
    for (uint64_t rest = mask.value & ~smear_up(mask.undefined); rest; rest &= rest - 1, packed++) {
        unsigned spaced = __builtin_ctzl(rest);
        set_element(&result, compresses ? packed : spaced, size,
                    element_at(&source, compresses ? spaced : packed, size));
    }
    if (mask.undefined) {
        unsigned sure = size * (compresses ? packed : (unsigned)__builtin_ctzl(mask.undefined));
        memset(result.bytes + sure, SHADOW_UNDEFINED, sizeof result - sure);
    }
    put_wide(step, 0, &result);
}
