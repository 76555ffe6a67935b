/* The rule of pcmpistri and its three siblings: the instruction itself, worked through on bits that may be
 * undefined, so that nothing past a defined terminator matters. A word here has a bit for each element. */
#include "tools/memcheck/x86/machine.h"

enum { WIDE_ELEMENTS = 1, SIGNED_ELEMENTS = 2, NEGATED = 1 << 4, ONLY_VALID = 1 << 5, FROM_TOP = 1 << 6 };
enum aggregation { EQUAL_ANY, RANGES, EQUAL_EACH, EQUAL_ORDERED };

struct text {
    struct bits elements[16]; /* in unsigned order */
    struct bits valid;
};

static struct bits bit_of(struct bits word, unsigned index)
{
    return any_set(bits_mask(word, 1UL << index));
}

static void read_text(struct step *step, int number, unsigned control, struct text *text)
{
    unsigned size = control & WIDE_ELEMENTS ? 2 : 1, count = 16 / size;
    union wide undefined, value;
    get_wide_undefined(step, number, &undefined);
    get_wide_value(step, number, &value);
    struct bits going = known(~0UL);
    text->valid = known(0);
    for (unsigned i = 0; i < count; i++) {
        struct bits element = {element_at(&value, i, size), element_at(&undefined, i, size)};
        text->elements[i] = control & SIGNED_ELEMENTS ? flip_sign(element, size) : element;
        going = bits_and(going, any_set(element));
        text->valid = bits_or(text->valid, bits_mask(going, 1UL << i));
    }
    bool explicit_lengths = !(step->form->opcode & 2);
    if (explicit_lengths) {
        struct bits length = get(step, 3 + number);
        int64_t signed_length = sign_extend(length.value, step->form->operands[3 + number].size);
        uint64_t magnitude = signed_length < 0 ? -(uint64_t)signed_length : (uint64_t)signed_length;
        text->valid = bits_mask((struct bits){low_bits(MIN(magnitude, count)), all_if(length.undefined)},
                                low_bits(count));
    }
}

/* Which elements of the text lie between the bounds, or equal `low` if there is no `high`. */
static struct bits matches(const struct text *text, unsigned count, struct bits low, const struct bits *high)
{
    struct bits found = known(0);
    for (unsigned i = 0; i < count; i++) {
        struct bits element = text->elements[i];
        struct bits match = high ? bits_not(bits_or(is_below(element, low), is_below(*high, element)))
                                 : are_equal(element, low);
        found = bits_or(found, bits_mask(match, 1UL << i));
    }
    return bits_and(found, text->valid);
}

static struct bits aggregate(enum aggregation kind, const struct text *a, const struct text *b,
                             unsigned count)
{
    struct bits result = known(kind == EQUAL_ORDERED ? ~0UL : 0);
    for (unsigned i = 0; i < count; i++) {
        struct bits valid = bit_of(a->valid, i), element = a->elements[i];
        if (kind == EQUAL_EACH) {
            struct bits other = bit_of(b->valid, i);
            struct bits same =
                bits_blend(valid, bits_and(other, are_equal(element, b->elements[i])), bits_not(other));
            result = bits_or(result, bits_mask(same, 1UL << i));
        } else if (!most(valid)) {
            break;
        } else if (kind == EQUAL_ANY) {
            result = bits_or(result, bits_and(valid, matches(b, count, element, NULL)));
        } else if (kind == EQUAL_ORDERED) {
            struct bits found = bits_or(matches(b, count, element, NULL), known(~low_bits(count)));
            result = bits_and(result, bits_or(bits_not(valid), bits_right(found, i)));
        } else if (i % 2) {
            result = bits_or(result, bits_and(valid, matches(b, count, a->elements[i - 1], &element)));
        }
    }
    return result;
}

static void put_text_result(struct step *step, struct bits result, unsigned control, unsigned count)
{
    int target = step->form->operand_count - 1;
    bool gives_index = step->form->opcode & 1;
    if (gives_index && !(control & FROM_TOP)) {
        put(step, target, spread(trailing_zeros(most(result), count), trailing_zeros(least(result), count)));
    } else if (gives_index) {
        uint64_t unsure = spread(leading_zeros(most(result), count), leading_zeros(least(result), count));
        put(step, target, unsure);
    } else {
        union wide undefined = {.words = {result.undefined}};
        for (unsigned i = 0; control & FROM_TOP && i < count; i++)
            set_element(&undefined, i, 16 / count, bit_of(result, i).undefined);
        put_wide(step, target, &undefined);
    }
}

void rule_text_compare(struct step *step)
{
    unsigned control = step->insn->imm, count = control & WIDE_ELEMENTS ? 8 : 16;
    struct text a, b;
    read_text(step, 0, control, &a);
    read_text(step, 1, control, &b);
    struct bits result = aggregate(control >> 2 & 3, &a, &b, count);
    if (control & NEGATED)
        result = bits_xor(result, control & ONLY_VALID ? b.valid : known(~0UL));
    result = bits_mask(result, low_bits(count));
    put_text_result(step, result, control, count);
    put_flags(step, (any_set(result).undefined & FLAG_CF) | (bit_of(result, 0).undefined & FLAG_OF) |
                        (bit_of(a.valid, count - 1).undefined & FLAG_SF) |
                        (bit_of(b.valid, count - 1).undefined & FLAG_ZF));
}
