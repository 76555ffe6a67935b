/* What arithmetic on partly undefined words does to the flags, and what they then decide. The exact rules
 * share it with the light functions. */
#pragma once

#include "tools/memcheck/x86/bits.h"
#include "tools/memcheck/x86/registers.h"

/* The undefined ones among ZF, SF and PF. */
static inline uint64_t flags_of_result(struct bits result, unsigned size)
{
    result = bits_mask(result, ones(size));
    return (any_set(result).undefined & FLAG_ZF) | (result.undefined & sign_bit(size) ? FLAG_SF : 0) |
           (result.undefined & 0xff ? FLAG_PF : 0);
}

/* Each stands for a condition code and its negation. */
enum condition { IF_OVERFLOW, IF_BELOW, IF_ZERO, IF_NOT_ABOVE, IF_SIGN, IF_PARITY, IF_LESS, IF_NOT_GREATER };

/* The truth of a condition code, 0 to 15. */
static inline struct bits condition_of(struct bits flags, const struct decided_conditions *decided,
                                       unsigned code)
{
    static const uint16_t tested[] = {FLAG_OF, FLAG_CF, FLAG_ZF, FLAG_CF | FLAG_ZF,
                                      FLAG_SF, FLAG_PF, 0,       FLAG_ZF};
    enum condition condition = code / 2;
    flags = bits_mask(flags, STATUS_FLAGS);
    struct bits holds = any_set(bits_mask(flags, tested[condition]));
    if (condition >= IF_LESS)
        holds =
            bits_or(holds, bits_xor(any_set(bits_mask(flags, FLAG_SF)), any_set(bits_mask(flags, FLAG_OF))));
    if (decided->conditions >> condition & 1 && decided->undefined == flags.undefined &&
        !((decided->flags ^ flags.value) & ~FLAG_PF & ~FLAG_AF))
        holds.undefined = 0;
    return code & 1 ? bits_not(holds) : holds;
}

/* What a + b + carry does to the flags. A subtraction comes as a + ~b + !borrow. */
struct sum {
    struct bits result; /* its value is left out if nothing is undefined */
    uint64_t undefined_flags;
    struct decided_conditions decided;
};

/* One sum of words that have been moved to the top, where the machine's own carry and overflow serve. */
struct outcome {
    uint64_t word;
    bool carry, overflow, less; /* `less` is SF != OF: the true signed sum is negative */
};

static inline struct outcome add_at_top(uint64_t a, uint64_t b, uint64_t carry)
{
    uint64_t word = a + b + carry;
    bool overflow = (int64_t)((a ^ word) & (b ^ word)) < 0;
    return (struct outcome){word, ((a & b) | ((a | b) & ~word)) >> 63, overflow, word >> 63 != overflow};
}

/* Whether a + b + carry is surely not 0. Any defined bit may decide that, whatever the carries do. */
static inline bool differs_from_negation(struct bits a, struct bits b, struct bits carry)
{
    if (carry.undefined)
        return false;
    if (carry.value)
        return least(bits_xor(a, bits_not(b)));
    return (!b.undefined && least(bits_xor(a, known(-b.value)))) ||
           (!a.undefined && least(bits_xor(b, known(-a.value))));
}

static inline __attribute__((always_inline)) struct sum
add_with_flags(struct bits a, struct bits b, struct bits carry, unsigned size, bool subtracts)
{
    if (!(a.undefined | b.undefined | carry.undefined))
        return (struct sum){0};
    unsigned spare = -8 * size & 63;
    b = subtracts ? bits_not(b) : b;
    carry = bits_mask(subtracts ? bits_not(carry) : carry, 1);
    bool low_nibble_undefined = ((a.undefined | b.undefined) & 15) | carry.undefined;
    a = bits_left(a, spare);
    b = bits_left(b, spare);
    carry = bits_left(carry, spare);

    struct outcome real = add_at_top(a.value, b.value, carry.value);
    struct outcome low = add_at_top(least(a), least(b), least(carry)),
                   high = add_at_top(most(a), most(b), most(carry));
    struct outcome signed_low = add_at_top(signed_least(a, 8), signed_least(b, 8), least(carry));
    struct outcome signed_high = add_at_top(signed_most(a, 8), signed_most(b, 8), most(carry));
    struct sum sum = {
        .result =
            bits_right((struct bits){real.word, a.undefined | b.undefined | (low.word ^ high.word)}, spare)};

    uint64_t flags = flags_of_result(sum.result, size);
    if ((low.word && low.carry == high.carry) ||
        differs_from_negation(a, (struct bits){b.value | (carry.value ? low_bits(spare) : 0), b.undefined},
                              carry))
        flags &= ~FLAG_ZF;
    bool overflow_varies = signed_low.overflow != signed_high.overflow ||
                           (signed_low.overflow && signed_low.less != signed_high.less);
    flags |= (low.carry != high.carry) * FLAG_CF | overflow_varies * FLAG_OF | low_nibble_undefined * FLAG_AF;
    sum.undefined_flags = flags;

    bool never_greater = signed_high.less || !signed_high.word;
    sum.decided = (struct decided_conditions){
        .flags = (real.carry != subtracts) * FLAG_CF | !real.word * FLAG_ZF | (real.word >> 63) * FLAG_SF |
                 real.overflow * FLAG_OF,
        .undefined = flags,
        .conditions = (signed_low.less == signed_high.less) << IF_LESS |
                      (never_greater || (!signed_low.less && !(flags & FLAG_ZF))) << IF_NOT_GREATER |
                      (subtracts && (!high.carry || !high.word)) << IF_NOT_ABOVE,
    };
    return sum;
}

/* The undefined bits of the upper half of a product. */
static inline uint64_t high_half_undefined(struct bits a, struct bits b, unsigned size, bool is_signed)
{
    unsigned __int128 smallest = (unsigned __int128)least(a) * least(b);
    unsigned __int128 largest = (unsigned __int128)most(a) * most(b);
    if (smallest == largest)
        return 0;
    bool may_be_negative = is_signed && (most(a) | most(b)) & sign_bit(size);
    return may_be_negative ? ones(size) : spread(smallest >> 8 * size, largest >> 8 * size);
}
