/* Arithmetic on words of which some bits are undefined. A result's `value` is the real one, and its
 * `undefined` covers every bit that could change if undefined input bits did. Words narrower than 64 bits are
 * zero-extended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bits {
    uint64_t value, undefined;
};

static inline struct bits known(uint64_t value)
{
    return (struct bits){value, 0};
}

/* All the bits of 1 to 8 bytes. */
static inline uint64_t ones(unsigned bytes)
{
    return ~0UL >> (-8 * bytes & 63);
}

/* The lowest 0 to 64 bits. */
static inline uint64_t low_bits(unsigned count)
{
    return count < 64 ? (1UL << count) - 1 : ~0UL;
}

static inline uint64_t all_if(bool condition)
{
    return -(uint64_t)condition;
}

static inline uint64_t sign_bit(unsigned bytes)
{
    return 1UL << ((8 * bytes - 1) & 63);
}

static inline int64_t sign_extend(uint64_t word, unsigned bytes)
{
    unsigned spare = -8 * bytes & 63;
    return (int64_t)(word << spare) >> spare;
}

static inline uint64_t smear_up(uint64_t word)
{
    return word | -word;
}

static inline uint64_t smear_down(uint64_t word)
{
    return word ? ~0UL >> __builtin_clzl(word) : 0;
}

/* Fills each element of 1, 2, 4 or 8 bytes that has any bit set. */
static inline uint64_t smear_elements(uint64_t word, unsigned bytes)
{
    static const uint64_t signs[] = {
        [1] = 0x8080808080808080, [2] = 0x8000800080008000, [4] = 0x8000000080000000, [8] = 1UL << 63};
    uint64_t tops = (((word & ~signs[bytes]) + ~signs[bytes]) | word) & signs[bytes];
    return tops | (tops - (tops >> (8 * bytes - 1)));
}

/* The bounds of what the word could be. */
static inline uint64_t least(struct bits a)
{
    return a.value & ~a.undefined;
}

static inline uint64_t most(struct bits a)
{
    return a.value | a.undefined;
}

/* Turns signed order into unsigned order. */
static inline struct bits flip_sign(struct bits a, unsigned bytes)
{
    return (struct bits){a.value ^ sign_bit(bytes), a.undefined};
}

static inline int64_t signed_least(struct bits a, unsigned bytes)
{
    return sign_extend(least(flip_sign(a, bytes)) ^ sign_bit(bytes), bytes);
}

static inline int64_t signed_most(struct bits a, unsigned bytes)
{
    return sign_extend(most(flip_sign(a, bytes)) ^ sign_bit(bytes), bytes);
}

/* The undefined bits of a number that could be anything between two bounds. */
static inline uint64_t spread(uint64_t low, uint64_t high)
{
    return smear_down(low ^ high);
}

static inline struct bits bits_mask(struct bits a, uint64_t mask)
{
    return (struct bits){a.value & mask, a.undefined & mask};
}

static inline struct bits bits_left(struct bits a, unsigned count)
{
    return count < 64 ? (struct bits){a.value << count, a.undefined << count} : known(0);
}

static inline struct bits bits_right(struct bits a, unsigned count)
{
    return count < 64 ? (struct bits){a.value >> count, a.undefined >> count} : known(0);
}

static inline struct bits bits_extend(struct bits a, unsigned bytes)
{
    return (struct bits){sign_extend(a.value, bytes), sign_extend(a.undefined, bytes)};
}

static inline struct bits bits_not(struct bits a)
{
    return (struct bits){~a.value, a.undefined};
}

static inline struct bits bits_and(struct bits a, struct bits b)
{
    return (struct bits){a.value & b.value, (a.undefined | b.undefined) & most(a) & most(b)};
}

static inline struct bits bits_or(struct bits a, struct bits b)
{
    return (struct bits){a.value | b.value, (a.undefined | b.undefined) & ~(least(a) | least(b))};
}

static inline struct bits bits_xor(struct bits a, struct bits b)
{
    return (struct bits){a.value ^ b.value, a.undefined | b.undefined};
}

/* A carry is undefined where the smallest and the largest sums disagree about it. */
static inline struct bits bits_add(struct bits a, struct bits b)
{
    return (struct bits){a.value + b.value,
                         a.undefined | b.undefined | ((least(a) + least(b)) ^ (most(a) + most(b)))};
}

static inline struct bits bits_subtract(struct bits a, struct bits b)
{
    return bits_not(bits_add(bits_not(a), b));
}

/* Each bit from `yes` or from `no`, as that bit of `choice` says. */
static inline struct bits bits_blend(struct bits choice, struct bits yes, struct bits no)
{
    return (struct bits){(yes.value & choice.value) | (no.value & ~choice.value),
                         (yes.undefined & most(choice)) | (no.undefined & ~least(choice)) |
                             (choice.undefined & (yes.value ^ no.value))};
}

/* A truth is a word whose bits are all alike, so that it can choose in bits_blend. */
static inline struct bits truth(bool value, bool undefined)
{
    return (struct bits){all_if(value), all_if(undefined)};
}

static inline struct bits any_set(struct bits a)
{
    return truth(a.value, a.undefined && !least(a));
}

static inline struct bits are_equal(struct bits a, struct bits b)
{
    return bits_not(any_set(bits_xor(a, b)));
}

static inline struct bits is_below(struct bits a, struct bits b)
{
    return truth(a.value < b.value, least(a) < most(b) && most(a) >= least(b));
}

static inline unsigned trailing_zeros(uint64_t word, unsigned width)
{
    return word ? (unsigned)__builtin_ctzl(word) : width;
}

static inline unsigned leading_zeros(uint64_t word, unsigned width)
{
    return word ? __builtin_clzl(word) - (64 - width) : width;
}

/* The low 64 bits of the product. */
static inline struct bits bits_multiply(struct bits a, struct bits b)
{
    enum { FEW_TERMS = 8 };
    uint64_t undefined = smear_up(a.undefined * most(b)) | smear_up(b.undefined * most(a));
    uint64_t largest;
    if (!__builtin_mul_overflow(most(a), most(b), &largest))
        undefined &= spread(least(a) * least(b), largest);
    /* Compilers multiply by sparse constants to shift and to repeat a field. */
    struct bits term = a.undefined ? a : b, factor = a.undefined ? b : a, sum = known(0);
    uint64_t beyond_few = factor.value;
#pragma GCC unroll 8
    for (int i = 0; i < FEW_TERMS; i++)
        beyond_few &= beyond_few - 1;
    if (beyond_few || factor.undefined)
        return (struct bits){a.value * b.value, undefined};
    for (uint64_t rest = factor.value; rest; rest &= rest - 1)
        sum = bits_add(sum, bits_left(term, __builtin_ctzl(rest)));
    return (struct bits){a.value * b.value, undefined & sum.undefined};
}
