/* The rule of x87 instructions. The registers are live in the CPU, which so knows the top of the stack. */
#include <string.h>

#include "tools/memcheck/x86/machine.h"

unsigned x87_top(void)
{
    uint16_t status;
    __asm__ volatile("fnstsw %0" : "=am"(status));
    return status >> 11 & 7;
}

uint64_t mmx_value(unsigned reg)
{
    /* Reading the register itself would change the tags and the top of the stack. */
    _Alignas(16) uint64_t image[512 / 8];
    __asm__ volatile("fxsave64 %0" : "=m"(image));
    return image[4 + 2 * ((reg - x87_top()) % 8)];
}

void retrack_x87(struct register_shadow *shadow)
{
    uint64_t words[sizeof shadow->x87 / 8], any = shadow->x87_conditions;
    memcpy(words, shadow->x87, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        any |= words[i];
    shadow->x87_tracked = any != 0;
}

static bool get_x87(struct step *step, int number, unsigned top, union wide *undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind != OPERAND_X87)
        return get_wide_undefined(step, number, undefined);
    unsigned reg = (top + operand->reg) % 8;
    memcpy(undefined->bytes, step->shadow->x87[reg], sizeof step->shadow->x87[reg]);
    bool any = undefined->words[0] | undefined->words[1];
    if (any)
        note_origin(step, step->shadow->x87_origin[reg]);
    return any;
}

static void put_x87(struct step *step, int number, unsigned top, const union wide *undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind != OPERAND_X87) {
        put_wide(step, number, undefined);
        return;
    }
    unsigned reg = (top + operand->reg) % 8;
    memcpy(step->shadow->x87[reg], undefined->bytes, X87_BYTES);
    step->shadow->x87_origin[reg] = step->origin;
}

static void compute(struct step *step, unsigned top)
{
    const struct x86_form *form = step->form;
    struct row row = step->plan->row;
    union wide undefined = {0};
    bool any = false, verbatim = row.operation == OP_COPY;
    for (int i = 0; i < form->operand_count; i++) {
        verbatim &= form->operands[i].size == X87_BYTES;
        if (form->operands[i].read)
            any |= get_x87(step, i, top, &undefined);
    }
    if (!verbatim)
        memset(&undefined, any ? SHADOW_UNDEFINED : SHADOW_DEFINED, sizeof undefined);
    for (int i = 0; i < form->operand_count; i++)
        if (form->operands[i].written && row.operation != OP_COMPARE)
            put_x87(step, i, top - !!(row.traits & PUSHES), &undefined);
    put_flags(step, all_if(any) & (FLAG_CF | FLAG_PF | FLAG_ZF));
    if (row.traits & SETS_CONDITIONS) {
        /* fxam alone gives C1 a meaning that programs use. */
        enum { C1 = 0x200 };
        step->shadow->x87_conditions =
            all_if(any) & (X87_CONDITIONS | (form->mnemonic == ZYDIS_MNEMONIC_FXAM ? C1 : 0));
        step->shadow->x87_conditions_origin = step->origin;
    }
}

void rule_x87(struct step *step)
{
    struct register_shadow *shadow = step->shadow;
    struct row row = step->plan->row;
    unsigned top = x87_top();
    union wide first = {0}, second = {0};
    switch (row.operation) {
    case OP_RESET:
        memset(shadow->x87, 0, sizeof shadow->x87);
        if (row.traits & SETS_CONDITIONS)
            shadow->x87_conditions = 0;
        break;
    case OP_LOAD:
        get_wide_undefined(step, 0, &first);
        shadow->x87_conditions = 0;
        break;
    case OP_STATUS:
        note_origin(step, shadow->x87_conditions_origin);
        put(step, 0, shadow->x87_conditions);
        break;
    case OP_SWAP:
        get_x87(step, 0, top, &first);
        get_x87(step, 1, top, &second);
        put_x87(step, 0, top, &second);
        put_x87(step, 1, top, &first);
        break;
    case OP_SELECT: {
        struct bits moves = get_condition(step, row.element);
        get_x87(step, moves.value != 0, top, &first);
        if (moves.undefined)
            memset(&first, SHADOW_UNDEFINED, sizeof first);
        put_x87(step, 0, top, &first);
        break;
    }
    default:
        compute(step, top);
    }
    /* What is popped is dead, and must not keep the others on the slow path. */
    for (unsigned i = 0; i < (row.traits & POPS_TWICE ? 2U : !!(row.traits & POPS)); i++)
        memset(shadow->x87[(top + i) % 8], 0, X87_BYTES);
    retrack_x87(shadow);
}
