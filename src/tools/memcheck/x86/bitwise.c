/* The rules of shifts, bit tests, bit counts and bit fields in general registers. */
#include "tools/memcheck/x86/machine.h"

typedef unsigned __int128 double_word;

/* Shifts a word, or its shadow, by a count above 0. `carry` is the carry flag or its shadow, in and out. */
static uint64_t shifted(struct row row, uint64_t word, uint64_t filler, unsigned count, unsigned size,
                        bool *carry)
{
    unsigned width = 8 * size;
    switch (row.operation) {
    case OP_LEFT:
    case OP_FUNNEL_LEFT: {
        double_word joined = ((double_word)word << width | filler) << (128 - 2 * width) << (count - 1);
        *carry = joined >> 127;
        return joined << 1 >> (128 - width);
    }
    case OP_RIGHT:
    case OP_FUNNEL_RIGHT: {
        if (row.traits & SIGNED)
            filler = all_if(word & sign_bit(size));
        double_word joined = ((double_word)filler << width | word) >> (count - 1);
        *carry = joined & 1;
        return joined >> 1 & ones(size);
    }
    default: {
        bool with_carry = row.traits & WITH_CARRY, left = row.operation == OP_ROTATE_LEFT;
        unsigned ring = width + with_carry;
        double_word joined = (double_word)(with_carry && *carry) << width | word;
        count %= ring;
        count = left ? count : ring - count;
        joined = joined << count | joined >> (ring - count);
        *carry = joined >> (with_carry ? width : left ? 0 : width - 1) & 1;
        return joined & ones(size);
    }
    }
}

void rule_shift(struct step *step)
{
    struct row row = step->plan->row;
    int source = !step->form->operands[0].read;
    unsigned size = step->form->operands[0].size;
    bool funnel = row.operation == OP_FUNNEL_LEFT || row.operation == OP_FUNNEL_RIGHT;
    struct bits word = get(step, source), filler = funnel ? get(step, 1) : known(0);
    struct bits count = bits_mask(get(step, source + 1 + funnel), size == 8 ? 63 : 31);
    struct bits carry_in = row.traits & WITH_CARRY ? get_flag(step, FLAG_CF) : known(0);
    bool beyond_word = funnel && most(count) > 8 * size; /* the result is then the CPU's own choice */
    if (count.undefined || (beyond_word && (word.undefined | filler.undefined))) {
        put(step, 0, all_if(most(word) | most(filler) | most(carry_in)));
        put_flags(step, STATUS_FLAGS);
        return;
    }
    if (!count.value) {
        put(step, 0, word.undefined);
        return;
    }
    bool carry = carry_in.value, carry_undefined = carry_in.undefined;
    struct bits result = {
        shifted(row, word.value, filler.value, count.value, size, &carry),
        shifted(row, word.undefined, filler.undefined, count.value, size, &carry_undefined)};
    uint64_t top = (word.undefined | result.undefined | result.undefined << 1) & sign_bit(size);
    put(step, 0, result.undefined);
    put_flags(step, flags_of_result(result, size) | (carry_undefined ? FLAG_CF : 0) |
                        (top || carry_undefined ? FLAG_OF : 0));
}

static struct bits change_bit(enum operation operation, struct bits word, struct bits bit)
{
    return combine_bits(operation, bit, word);
}

/* An offset in a register reaches any byte around the operand. */
static void test_bit_in_string(struct step *step)
{
    const struct x86_operand *offset = &step->form->operands[1];
    check_pointer(step, offset->reg, ones(offset->size));
    int64_t number = sign_extend(step->cpu->gpr[offset->reg], offset->size);
    guest_addr address = step->address + (number >> 3);
    struct bits byte = {0, load_word_undefined(step, address, 1)}, bit = known(1 << (number & 7));
    if (step->form->operands[0].written)
        update_word_undefined(step, address, 1, byte.undefined,
                              change_bit(step->plan->row.operation, byte, bit).undefined);
    put_flags(step, byte.undefined & bit.value ? FLAG_CF : 0);
}

void rule_bit_test(struct step *step)
{
    if (step->plan->effects.always_step) {
        test_bit_in_string(step);
        return;
    }
    unsigned width = 8 * step->form->operands[0].size;
    struct bits word = get(step, 0), number = bits_mask(get(step, 1), width - 1);
    struct bits bit = known(1UL << number.value);
    for (unsigned i = 0; number.undefined && i < width; i++)
        bit.undefined |= (uint64_t)((i & ~number.undefined) == least(number)) << i;
    if (step->form->operands[0].written)
        put(step, 0, change_bit(step->plan->row.operation, word, bit).undefined);
    put_flags(step, any_set(bits_and(word, bit)).undefined & FLAG_CF);
}

void rule_bit_count(struct step *step)
{
    unsigned width = 8 * step->form->operands[0].size;
    struct bits word = get(step, 1), count;
    bool scans = step->form->may_skip_write;
    uint64_t surely = least(word), perhaps = most(word);
    if (step->plan->row.operation == OP_POPULATION) {
        count.value = __builtin_popcountl(word.value);
        count.undefined = spread(__builtin_popcountl(surely), __builtin_popcountl(perhaps));
    } else if (step->plan->row.operation == OP_TRAILING) {
        count.value = trailing_zeros(word.value, width);
        count.undefined = spread(trailing_zeros(perhaps, width), trailing_zeros(surely, width));
    } else {
        count.value = leading_zeros(word.value, width) ^ (scans ? width - 1 : 0);
        count.undefined = spread(leading_zeros(perhaps, width), leading_zeros(surely, width));
    }
    struct bits nonzero = any_set(word);
    if (scans)
        put_if(step, nonzero, 0, count);
    else
        put(step, 0, count.undefined);

    if (scans || step->plan->row.operation == OP_POPULATION)
        put_flags(step, nonzero.undefined & FLAG_ZF);
    else
        put_flags(step, (nonzero.undefined & FLAG_CF) | (any_set(count).undefined & FLAG_ZF));
}

/* The mask of the bits below a position that lies between two bounds. */
static struct bits bits_below(unsigned real, unsigned low, unsigned high)
{
    return (struct bits){low_bits(real), low_bits(low) ^ low_bits(high)};
}

static struct bits below_count(struct bits count)
{
    count = bits_mask(count, 0xff);
    return bits_below(count.value, least(count), most(count));
}

static struct bits below_lowest(struct bits word, unsigned extra)
{
    return bits_below(trailing_zeros(word.value, 64) + extra, trailing_zeros(most(word), 64) + extra,
                      trailing_zeros(least(word), 64) + extra);
}

/* pdep and pext. Everything from the first undefined bit of the mask on is out of step. */
static uint64_t scatter_or_gather_bits(struct bits word, struct bits mask, bool deposits)
{
    uint64_t unsure = smear_up(mask.undefined), undefined = 0;
    unsigned packed = 0;
    for (uint64_t rest = mask.value & ~unsure; rest; rest &= rest - 1, packed++) {
        unsigned spaced = __builtin_ctzl(rest);
        undefined |= (word.undefined >> (deposits ? packed : spaced) & 1) << (deposits ? spaced : packed);
    }
    if (deposits)
        return undefined | (most(mask) & unsure);
    return undefined | (low_bits(__builtin_popcountl(most(mask))) & ~low_bits(packed));
}

void rule_bit_field(struct step *step)
{
    enum operation operation = step->plan->row.operation;
    unsigned size = step->form->operands[0].size;
    struct bits word = get(step, 1), control = step->form->operand_count > 2 ? get(step, 2) : known(0);
    struct bits result, carry = any_set(word);
    switch (operation) {
    case OP_CLEAR_LOWEST:
        result = bits_and(word, bits_not(below_lowest(word, 1)));
        break;
    case OP_KEEP_LOWEST:
        result = bits_and(word, below_lowest(word, 1));
        break;
    case OP_FILL_TO_LOWEST:
        result = below_lowest(word, 1);
        break;
    case OP_CLEAR_HIGH:
        result = bits_and(word, below_count(control));
        carry = is_below(bits_mask(control, 0xff), known(8 * size));
        break;
    case OP_EXTRACT_FIELD:
        result = bits_right(word, control.value & 0xff);
        result.undefined |= all_if(control.undefined & 0xff);
        result = bits_and(result, below_count(bits_right(control, 8)));
        carry = known(0);
        break;
    default:
        result = (struct bits){0, scatter_or_gather_bits(word, control, operation == OP_DEPOSIT)};
    }
    put(step, 0, result.undefined);
    put_flags(step, flags_of_result(result, size) | (carry.undefined & FLAG_CF));
}
