/* The rules of moves, logic and arithmetic in general and mask registers. */
#include "tools/memcheck/x86/machine.h"

static unsigned size_of(const struct step *step, int number)
{
    return step->form->operands[number].size;
}

void rule_move(struct step *step)
{
    int source = step->plan->source_count ? step->plan->sources[0] : 1;
    unsigned size = size_of(step, source);
    uint64_t undefined = get_undefined(step, source);
    switch (step->plan->row.operation) {
    case OP_SIGN_EXTEND:
        undefined = sign_extend(undefined, size);
        break;
    case OP_SIGN_FILL:
        undefined = all_if(undefined & sign_bit(size));
        break;
    case OP_SWAP_BYTES:
        undefined = __builtin_bswap64(undefined) >> (64 - 8 * size);
        break;
    default:
        break;
    }
    put(step, 0, undefined);
}

void rule_exchange(struct step *step)
{
    uint64_t first = get_undefined(step, 0);
    origin_id first_origin = step->origin;
    step->origin = 0;
    put(step, 0, get_undefined(step, 1));
    step->origin = first_origin;
    put(step, 1, first);
}

struct bits combine_bits(enum operation operation, struct bits a, struct bits b)
{
    switch (operation) {
    case OP_AND:
        return bits_and(a, b);
    case OP_AND_NOT:
        return bits_and(bits_not(a), b);
    case OP_OR:
        return bits_or(a, b);
    default:
        return bits_xor(a, b);
    }
}

void rule_logic(struct step *step)
{
    int first = !step->form->operands[0].read;
    struct bits a = get(step, first), b = get(step, first + 1);
    struct bits result = combine_bits(step->plan->row.operation, a, b);
    if (step->form->operands[0].written)
        put(step, 0, result.undefined);
    put_flags(step, flags_of_result(result, size_of(step, 0)));
}

static void put_sum_flags(struct step *step, const struct sum *sum)
{
    put_flags(step, sum->undefined_flags);
    if (step->form->flags_written == STATUS_FLAGS)
        step->shadow->decided = sum->decided;
}

struct bits put_comparison(struct step *step, struct bits a, struct bits b, unsigned size)
{
    struct sum sum = add_with_flags(a, b, known(0), size, true);
    put_sum_flags(step, &sum);
    return truth(!((a.value ^ b.value) & ones(size)), sum.undefined_flags & FLAG_ZF);
}

/* A register added to itself is shifted, and has no carries to spread. */
static struct sum double_with_flags(struct bits a, struct bits carry, unsigned size)
{
    struct sum sum = {.result = bits_or(bits_left(a, 1), bits_mask(carry, 1))};
    sum.undefined_flags = flags_of_result(sum.result, size) | (a.undefined & sign_bit(size) ? FLAG_CF : 0) |
                          ((a.undefined | a.undefined << 1) & sign_bit(size) ? FLAG_OF : 0) |
                          (a.undefined & 8 ? FLAG_AF : 0);
    return sum;
}

/* String code finds a terminator in a word by the carries of this sum, and then looks at each byte in turn.
 * What lies past the terminator changes only which of two tests sends it there. */
static void ignore_bytes_past_terminator(struct step *step)
{
    const struct x86_operand *sum = &step->form->operands[0], *term = &step->form->operands[1];
    const uint64_t *values = step->cpu->gpr;
    uint64_t *undefined = step->shadow->gpr;
    if (sum->kind != OPERAND_GPR || term->kind != OPERAND_GPR ||
        (values[sum->reg] != MINUS_ONES && values[term->reg] != MINUS_ONES))
        return;
    int holder = values[sum->reg] == MINUS_ONES ? term->reg : sum->reg;
    uint64_t text = values[holder], unknown = undefined[holder], byte = 0xff;
    while (text & byte && !(unknown & byte))
        byte <<= 8;
    /* The second test needs a copy of the word. */
    for (int reg = 0; byte && !(unknown & byte) && reg < GPR_COUNT; reg++)
        if (values[reg] == text && undefined[reg] == unknown)
            undefined[reg] = 0;
}

void rule_add(struct step *step)
{
    const struct x86_form *form = step->form;
    const struct x86_operand *operands = form->operands;
    enum operation operation = step->plan->row.operation;
    unsigned size = size_of(step, 0);
    enum flag carry_flag = form->flags_read == FLAG_OF ? FLAG_OF : FLAG_CF;

    if (operation == OP_ADD && size == 8 && form->operand_count > 1)
        ignore_bytes_past_terminator(step);
    struct bits a = get(step, 0), b = form->operand_count > 1 ? get(step, 1) : known(1);
    struct bits carry = step->plan->row.traits & WITH_CARRY ? get_flag(step, carry_flag) : known(0);
    bool doubles = operation == OP_ADD && form->operand_count > 1 && operands[0].kind == OPERAND_GPR &&
                   operands[1].kind == OPERAND_GPR && operands[0].reg == operands[1].reg &&
                   operands[0].offset == operands[1].offset;
    if (operation == OP_NEGATE) {
        b = a;
        a = known(0);
    }
    struct sum sum =
        doubles ? double_with_flags(a, carry, size)
                : add_with_flags(a, b, carry, size, operation == OP_SUBTRACT || operation == OP_NEGATE);
    if (carry_flag == FLAG_OF)
        sum.undefined_flags = all_if(sum.undefined_flags & FLAG_CF);
    if (operation == OP_EXCHANGE_ADD)
        put(step, 1, a.undefined);
    if (operands[0].written)
        put(step, 0, sum.result.undefined);
    put_sum_flags(step, &sum);
}

void rule_lea(struct step *step)
{
    const struct x86_address *address = &step->form->address;
    unsigned size = MIN(size_of(step, 0), address->narrow ? 4U : 8U);
    struct bits base = address->base == NO_GPR ? known(0) : get_gpr(step, address->base, 0, size);
    struct bits index = address->index == NO_GPR ? known(0) : get_gpr(step, address->index, 0, size);
    struct bits sum = address->base == address->index && address->scale == 1
                          ? bits_left(base, 1)
                          : bits_add(base, bits_left(index, __builtin_ctz(address->scale)));
    put(step, 0, bits_add(sum, known(step->insn->disp)).undefined & ones(size));
}

void rule_multiply(struct step *step)
{
    const struct x86_form *form = step->form;
    const uint8_t *sources = step->plan->sources;
    unsigned size = size_of(step, sources[0]);
    struct bits a = get(step, sources[0]);
    struct bits b =
        step->plan->source_count > 1 ? get(step, sources[1]) : known(step->insn->imm & ones(size));
    uint64_t low = bits_multiply(a, b).undefined & ones(size);
    uint64_t high = high_half_undefined(a, b, size, step->plan->row.traits & SIGNED);
    bool sign_matters = step->plan->row.traits & SIGNED && low & sign_bit(size);
    put_flags(step, flags_of_result((struct bits){a.value * b.value, low}, size) |
                        (high || sign_matters ? FLAG_CF | FLAG_OF : 0));

    if (form->mnemonic == ZYDIS_MNEMONIC_MULX) {
        put(step, 1, low);
        put(step, 0, high);
    } else if (form->operands[0].written) {
        put(step, 0, low);
    } else if (size == 1) {
        put_gpr(step, RAX, 0, 2, high << 8 | low);
    } else {
        put_gpr(step, RAX, 0, size, low);
        put_gpr(step, RDX, 0, size, high);
    }
}

void rule_set(struct step *step)
{
    put(step, 0, get_condition(step, step->form->opcode & 15).undefined & 1);
}

void rule_cmov(struct step *step)
{
    struct bits moves = get_condition(step, step->form->opcode & 15);
    origin_id condition_origin = step->origin;
    struct bits source = get(step, 1);
    if (!most(moves))
        step->origin = condition_origin;
    put(step, 0, bits_blend(moves, source, get(step, 0)).undefined);
}

/* A retry loop compares a word with a copy of itself, whose padding cannot differ. */
static void excuse_shared_padding(const struct step *step, struct bits *expected, struct bits *found)
{
    if (step->form->locked && expected->undefined == found->undefined && found->undefined != ~0UL)
        expected->undefined = found->undefined = 0;
}

void rule_compare_exchange(struct step *step)
{
    const struct x86_operand *target = &step->form->operands[0];
    unsigned size = target->size;
    struct bits found = get(step, 0), expected = get(step, 2), new = get(step, 1), left = expected,
                right = found;
    excuse_shared_padding(step, &left, &right);
    struct bits equal = put_comparison(step, left, right, size);
    if (target->kind == OPERAND_GPR && target->reg == RAX && !target->offset)
        equal = known(~0UL);

    put_if(step, bits_not(equal), 2, found);
    if (target->kind == OPERAND_GPR)
        put_if(step, equal, 0, new);
    else
        put(step, 0, bits_blend(equal, new, found).undefined);
}

void rule_compare_exchange_pair(struct step *step)
{
    static const int8_t expected_in[] = {RAX, RDX}, new_in[] = {RBX, RCX}, expected_operand[] = {2, 1};
    unsigned whole = size_of(step, 0), size = whole / 2;
    union wide undefined, value, stored;
    get_wide_undefined(step, 0, &undefined);
    get_wide_value(step, 0, &value);
    stored = undefined;
    struct bits found[2], new[2], equal = known(~0UL);
    for (int half = 0; half < 2; half++) {
        found[half] = (struct bits){element_at(&value, half, size), element_at(&undefined, half, size)};
        new[half] = get_gpr(step, new_in[half], 0, size);
        struct bits left = get_gpr(step, expected_in[half], 0, size), right = found[half];
        excuse_shared_padding(step, &left, &right);
        equal = bits_and(equal, are_equal(left, right));
    }
    for (int half = 0; half < 2; half++) {
        set_element(&stored, half, size, bits_blend(equal, new[half], found[half]).undefined);
        put_if(step, bits_not(equal), expected_operand[half], found[half]);
    }
    put_wide(step, 0, &stored);
    put_flags(step, equal.undefined);
}

void rule_move_flags(struct step *step)
{
    if (step->plan->row.operation == OP_LOAD) {
        put_flags(step, get(step, 0).undefined);
        return;
    }
    note_origin(step, step->shadow->flags_origin);
    put(step, 0, step->shadow->flags);
}

void rule_mask(struct step *step)
{
    const struct plan *plan = step->plan;
    enum operation operation = plan->row.operation;
    uint64_t mask = ones(plan->row.element);
    unsigned width = 8 * plan->row.element, count = (uint8_t)step->insn->imm;
    struct bits a = bits_mask(get(step, plan->sources[0]), mask);
    struct bits b = plan->source_count > 1 ? bits_mask(get(step, plan->sources[1]), mask) : known(0);
    switch (operation) {
    case OP_TEST:
        put_flags(step, (any_set(bits_and(a, b)).undefined & FLAG_ZF) |
                            (any_set(bits_and(bits_not(a), b)).undefined & FLAG_CF));
        return;
    case OP_TEST_OR:
        put_flags(step, (any_set(bits_or(a, b)).undefined & FLAG_ZF) |
                            (are_equal(bits_or(a, b), known(mask)).undefined & FLAG_CF));
        return;
    case OP_COPY:
        break;
    case OP_ADD:
        a = bits_add(a, b);
        break;
    case OP_LEFT:
        a = bits_left(a, count);
        break;
    case OP_RIGHT:
        a = bits_right(a, count);
        break;
    case OP_JOIN:
        a = bits_or(bits_left(a, width / 2), bits_mask(b, low_bits(width / 2)));
        break;
    default:
        a = combine_bits(operation, a, b);
    }
    put(step, 0, a.undefined & mask);
}
