#include "tools/memcheck/x86/elements.h"

#include <string.h>

bool uses_values(enum operation operation)
{
    switch (operation) {
    case OP_COPY:
    case OP_SMEAR:
    case OP_SCALAR:
    case OP_SCALAR_UNARY:
    case OP_CONVERT:
    case OP_PERMUTE:
    case OP_XOR:
    case OP_PAIRS:
        return false;
    default:
        return true;
    }
}

static struct bits source_element(const struct vector_inputs *in, unsigned source, unsigned index,
                                  unsigned size)
{
    return (struct bits){element_at(&in->value[source], index, size),
                         element_at(&in->undefined[source], index, size)};
}

static bool any_undefined(const union wide *undefined, unsigned at, unsigned size)
{
    if (size <= 8)
        return element_at(undefined, at / size, size);
    uint64_t any = 0;
    for (unsigned word = at / 8; word < (at + size) / 8; word++)
        any |= undefined->words[word];
    return any;
}

static bool any_source_undefined(const struct vector_inputs *in, unsigned at, unsigned size)
{
    bool any = false;
    for (unsigned source = 0; source < in->count; source++)
        any |= any_undefined(&in->undefined[source], at, size);
    return any;
}

static void spoil(union wide *result, unsigned at, unsigned size)
{
    if (size <= 8)
        set_element(result, at / size, size, ~0UL);
    else
        memset(result->bytes + at, SHADOW_UNDEFINED, size);
}

static void smear(const struct vector_inputs *in, unsigned size, union wide *result)
{
    for (unsigned at = 0; size > 8 && at < in->bytes; at += size)
        if (any_source_undefined(in, at, size))
            spoil(result, at, size);
    for (unsigned source = 0; size <= 8 && source < in->count; source++)
        for (unsigned word = 0; word < in->bytes / 8; word++)
            result->words[word] |= smear_elements(in->undefined[source].words[word], size);
}

/* --- Two sources, element by element. --- */

/* The undefined bits of a result that lies between two bounds before it is saturated to `size` bytes. */
static uint64_t saturated(int64_t low, int64_t high, uint64_t unsaturated, unsigned size, bool is_signed)
{
    int64_t floor = is_signed ? -(int64_t)sign_bit(size) : 0, ceiling = floor + (int64_t)ones(size);
    if (low >= floor && high <= ceiling)
        return unsaturated;
    return spread(MIN(MAX(low, floor), ceiling), MIN(MAX(high, floor), ceiling));
}

static uint64_t saturating_sum(struct row row, struct bits a, struct bits b)
{
    bool is_signed = row.traits & SIGNED;
    unsigned size = is_signed ? row.element : 8;
    int64_t a_low = signed_least(a, size), a_high = signed_most(a, size);
    int64_t b_low = signed_least(b, size), b_high = signed_most(b, size);
    if (row.operation == OP_ADD_SATURATING)
        return saturated(a_low + b_low, a_high + b_high, bits_add(a, b).undefined, row.element, is_signed);
    return saturated(a_low - b_high, a_high - b_low, bits_subtract(a, b).undefined, row.element, is_signed);
}

/* `a` and `b` are in unsigned order. */
static uint64_t extreme(struct bits a, struct bits b, bool minimum)
{
    if (most(a) <= least(b))
        return minimum ? a.undefined : b.undefined;
    if (most(b) <= least(a))
        return minimum ? b.undefined : a.undefined;
    uint64_t range = minimum ? spread(MIN(least(a), least(b)), MIN(most(a), most(b)))
                             : spread(MAX(least(a), least(b)), MAX(most(a), most(b)));
    return range & bits_blend(truth(true, true), a, b).undefined;
}

/* The predicates of vpcmp: equal, less, less or equal, false, and their negations. */
static uint64_t compared(unsigned predicate, struct bits a, struct bits b)
{
    predicate &= 3;
    if (predicate == 0)
        return are_equal(a, b).undefined;
    return predicate == 3 ? 0 : predicate == 1 ? is_below(a, b).undefined : is_below(b, a).undefined;
}

static uint64_t sum_of_products(struct bits a, struct bits b, unsigned factor_size)
{
    uint64_t undefined = 0;
    for (unsigned shift = 0; shift <= 8 * factor_size; shift += 8 * factor_size) {
        struct bits x = bits_mask(bits_right(a, shift), ones(factor_size));
        struct bits y = bits_mask(bits_right(b, shift), ones(factor_size));
        undefined |= all_if((x.undefined | y.undefined) && most(x) && most(y));
    }
    return undefined;
}

static inline uint64_t combine_elements(struct row row, unsigned imm, struct bits a, struct bits b, bool same)
{
    unsigned size = row.element;
    struct bits ordered_a = row.traits & SIGNED ? flip_sign(a, size) : a;
    struct bits ordered_b = row.traits & SIGNED ? flip_sign(b, size) : b;
    switch (row.operation) {
    case OP_ADD:
        return same ? a.undefined << 1 : bits_add(a, b).undefined;
    case OP_SUBTRACT:
        return bits_subtract(a, b).undefined;

    case OP_GREATER:
        return is_below(ordered_b, ordered_a).undefined;
    case OP_COMPARE:
        return compared(imm, ordered_a, ordered_b);
    case OP_TEST:
        return any_set(bits_and(a, b)).undefined;
    case OP_MINIMUM:
    case OP_MAXIMUM:
        return extreme(ordered_a, ordered_b, row.operation == OP_MINIMUM);
    case OP_ADD_SATURATING:
    case OP_SUBTRACT_SATURATING:
        return saturating_sum(row, a, b);
    case OP_AVERAGE:
        return bits_add(bits_add(a, b), known(1)).undefined >> 1;
    case OP_MULTIPLY:
        return bits_multiply(a, b).undefined;
    case OP_MULTIPLY_HALVES:
        if (row.traits & SIGNED)
            return bits_multiply(bits_extend(a, 4), bits_extend(b, 4)).undefined;
        return bits_multiply(bits_mask(a, ones(4)), bits_mask(b, ones(4))).undefined;
    case OP_PRODUCTS:
        return sum_of_products(a, b, size / 2);
    case OP_DIFFERENCES:
        return smear_down(8 * 255);
    default:
        return ~0UL;
    }
}

static void each_pair(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    struct row row = step->plan->row;
    const struct x86_operand *first = &step->form->operands[step->plan->sources[0]];
    const struct x86_operand *second = &step->form->operands[step->plan->sources[1]];
    bool same = first->kind == second->kind && first->reg == second->reg;
    for (unsigned word = 0; word < in->bytes / 8; word++) {
        struct bits a = source_element(in, 0, word, 8), b = source_element(in, 1, word, 8);
        /* Searches spend their time here, so all the elements of a word go at once. */
        if (row.operation == OP_EQUAL) {
            struct bits difference = bits_xor(a, b);
            result->words[word] = smear_elements(difference.undefined, row.element) &
                                  ~smear_elements(least(difference), row.element);
            continue;
        }
        for (uint64_t rest = a.undefined | b.undefined, mask = ones(row.element); rest;) {
            unsigned shift = align_down(__builtin_ctzl(rest), 8 * row.element);
            uint64_t undefined = combine_elements(row, step->insn->imm, bits_mask(bits_right(a, shift), mask),
                                                  bits_mask(bits_right(b, shift), mask), same);
            result->words[word] |= (undefined & mask) << shift;
            rest &= ~(mask << shift);
        }
    }
}

/* --- Other shapes. --- */

static struct bits look_up_truth_table(unsigned table, const struct bits *inputs)
{
    struct bits rows[8];
    for (unsigned i = 0; i < 8; i++)
        rows[i] = known(all_if(table >> i & 1));
    /* Settles the last input first. Where the two halves are the same function, it cannot matter. */
    for (unsigned count = 4, width = 1, input = 2; count; count /= 2, width *= 2, input--) {
        for (unsigned i = 0; i < count; i++) {
            bool alike = !((table >> 2 * i * width ^ table >> (2 * i + 1) * width) & low_bits(width));
            rows[i] = alike ? rows[2 * i] : bits_blend(inputs[input], rows[2 * i + 1], rows[2 * i]);
        }
    }
    return rows[0];
}

static void each_word(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    enum operation operation = step->plan->row.operation;
    for (unsigned word = 0; word < in->bytes / 8; word++) {
        struct bits inputs[3] = {0};
        for (unsigned source = 0; source < MIN(in->count, 3); source++)
            inputs[source] = source_element(in, source, word, 8);
        result->words[word] = operation == OP_TERNARY
                                  ? look_up_truth_table(step->insn->imm, inputs).undefined
                                  : combine_bits(operation, inputs[0], inputs[1]).undefined;
    }
}

static void blend(struct step *step, const struct vector_inputs *in, union wide *result)
{
    unsigned size = step->plan->row.element;
    bool by_mask = step->plan->row.operation == OP_SELECT;
    struct bits mask = known(~0UL);
    if (step->form->write_mask)
        mask = get_mask(step, step->form->write_mask, low_bits(in->bytes / size));
    for (unsigned i = 0; i < in->bytes / size; i++) {
        struct bits choice =
            by_mask ? bits_mask(mask, 1UL << i) : bits_mask(source_element(in, 2, i, size), sign_bit(size));
        struct bits no = step->form->zeroing ? known(0) : source_element(in, 0, i, size);
        struct bits yes = source_element(in, 1, i, size);
        /* Memory that is masked off has not been read. */
        yes.undefined |= all_if(by_mask && step->plan->accesses_memory && !choice.value);
        set_element(result, i, size, bits_blend(any_set(choice), yes, no).undefined);
    }
}

/* Each 16 bytes of the result take their first half from the first source, and narrow two to one. */
static void narrow_pairs(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    struct row row = step->plan->row;
    unsigned size = row.element, block = MIN(in->bytes, 16), half = block / 2 / size;
    for (unsigned i = 0; i < in->bytes / size; i++) {
        unsigned source = i / half % 2, index = i / (2 * half) * half + i % half;
        if (!any_undefined(&in->undefined[source], index * 2 * size, 2 * size))
            continue;
        uint64_t undefined = ~0UL;
        if (row.operation == OP_PACK) {
            struct bits wide = source_element(in, source, index, 2 * size);
            undefined = saturated(signed_least(wide, 2 * size), signed_most(wide, 2 * size), wide.undefined,
                                  size, row.traits & SIGNED);
        }
        set_element(result, i, size, undefined);
    }
}

static void dot_product(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    unsigned size = step->plan->row.element, imm = step->insn->imm;
    for (unsigned block = 0; block < in->bytes; block += 16) {
        bool any = false;
        for (unsigned i = 0; i < 16 / size; i++)
            any |= imm >> (4 + i) & 1 && any_source_undefined(in, block + i * size, size);
        for (unsigned i = 0; i < 16 / size; i++)
            if (any && imm >> i & 1)
                spoil(result, block + i * size, size);
    }
}

static void convert(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    const struct x86_form *form = step->form;
    const struct x86_operand *to = &form->operands[0], *from = &form->operands[step->plan->sources[0]];
    unsigned from_size = form->broadcast ? in->bytes : from->size;
    unsigned to_element = to->kind == OPERAND_GPR ? to->size : to->element;
    unsigned from_element =
        from->kind != OPERAND_VECTOR && to_element == to->size ? from->size : from->element;
    for (unsigned i = 0; i < MIN(from_size / from_element, to->size / to_element); i++)
        if (any_undefined(&in->undefined[0], i * from_element, from_element))
            spoil(result, i * to_element, to_element);
}

static void scalar(const struct step *step, const struct vector_inputs *in, union wide *result)
{
    struct row row = step->plan->row;
    const struct x86_operand *last = &step->form->operands[step->plan->sources[in->count - 1]];
    bool any = row.operation == OP_SCALAR
                   ? any_source_undefined(in, 0, row.element)
                   : any_undefined(&in->undefined[in->count - 1], 0,
                                   last->kind == OPERAND_VECTOR ? last->element : last->size);
    *result = in->undefined[row.traits & KEEPS_SECOND ? 1 : 0];
    set_element(result, 0, row.element, all_if(any));
}

/* The source that steers the others, or -1. */
static int control_of(enum operation operation, unsigned count)
{
    if (operation == OP_PERMUTE || count < 2)
        return -1;
    return operation == OP_INDEX_FIRST ? 0 : operation == OP_INDEX_SECOND ? 1 : (int)count - 1;
}

static void permute(struct step *step, const struct vector_inputs *in, union wide *result)
{
    struct row row = step->plan->row;
    const struct thunk *thunk = plan_thunk(step->plan, step->insn);
    if (!thunk) {
        spoil(result, 0, sizeof *result);
        return;
    }
    struct thunk_frame frame;
    int control = control_of(row.operation, in->count);
    frame.flags = 0;
    for (int source = 0; source < (int)in->count; source++)
        frame.operands[step->plan->sources[source]] =
            source == control ? in->value[source] : in->undefined[source];
    thunk_run(thunk, &frame);
    *result = frame.operands[0];
    if (control < 0)
        return;

    if (row.operation == OP_COUNT_ALL) {
        if (in->undefined[control].words[0])
            spoil(result, 0, sizeof *result);
        return;
    }
    bool top_bit_clears = row.operation == OP_INDEX_LAST && row.element == 1;
    uint64_t used_bits = row.operation == OP_COUNT_EACH ? ~0UL : top_bit_clears ? 0x8f : 0x7f;
    for (unsigned i = 0; i < in->bytes / row.element; i++) {
        struct bits steer = bits_mask(source_element(in, control, i, row.element), used_bits);
        if (steer.undefined && !(top_bit_clears && least(steer) & 0x80))
            set_element(result, i, row.element, ~0UL);
    }
}

void compute_vector(struct step *step, const struct vector_inputs *in, union wide *result)
{
    const struct x86_operand *operands = step->form->operands, *source = &operands[step->plan->sources[0]];
    unsigned size = step->plan->row.element, imm = step->insn->imm;
    switch (step->plan->row.operation) {
    case OP_COPY:
        memcpy(result->bytes + operands[0].offset, in->undefined[0].bytes + source->offset,
               MIN(source->size, operands[0].size));
        break;
    case OP_SMEAR:
        smear(in, size, result);
        break;
    case OP_SCAN: /* each element depends on those below it */
        for (unsigned at = 0, any = false; at < in->bytes; at += size)
            if ((any |= any_source_undefined(in, at, size)))
                spoil(result, at, size);
        break;
    case OP_CARRYLESS:
        for (unsigned word = 0; word < in->bytes / 8; word += 2)
            if (in->undefined[0].words[word + (imm & 1)] || in->undefined[1].words[word + (imm >> 4 & 1)])
                spoil(result, 8 * word, size);
        break;
    case OP_AND:
    case OP_AND_NOT:
    case OP_OR:
    case OP_TERNARY:
        each_word(step, in, result);
        break;
    case OP_XOR:
        for (unsigned word = 0; word < in->bytes / 8; word++)
            result->words[word] = in->undefined[0].words[word] | in->undefined[1].words[word];
        break;
    case OP_BLEND:
    case OP_SELECT:
        blend(step, in, result);
        break;
    case OP_PACK:
    case OP_PAIRS:
        narrow_pairs(step, in, result);
        break;
    case OP_DOT_PRODUCT:
        dot_product(step, in, result);
        break;
    case OP_CONVERT:
        convert(step, in, result);
        break;
    case OP_SCALAR:
    case OP_SCALAR_UNARY:
        scalar(step, in, result);
        break;
    case OP_PERMUTE ... OP_COUNT_ALL:
        permute(step, in, result);
        break;
    default:
        each_pair(step, in, result);
    }
}
