/* The functions that write: copies, concatenations and fills. Data moves before its shadow, so that a fault
 * leaves the shadow as it was. */
#include <string.h>

#include "base/options.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/strings/check.h"
#include "tools/memcheck/strings/functions.h"

/* A short range is handled as its first and last word, which may overlap. */
enum { SHORT_BYTES = 32 };

struct ends {
    __m128i head, tail;
};

/* Calls the function with the width of the words that cover 1 to SHORT_BYTES bytes as its last argument. */
#define BY_WIDTH(length, function, ...)                                                                      \
    ((length) >= 16  ? function(__VA_ARGS__, 16)                                                             \
     : (length) >= 8 ? function(__VA_ARGS__, 8)                                                              \
     : (length) >= 4 ? function(__VA_ARGS__, 4)                                                              \
     : (length) >= 2 ? function(__VA_ARGS__, 2)                                                              \
                     : function(__VA_ARGS__, 1))

ALWAYS_INLINE __m128i load_word(const uint8_t *from, size_t width)
{
    if (width == sizeof(__m128i))
        return load_vector(from);
    int64_t word = 0;
    memcpy(&word, from, width);
    return _mm_cvtsi64_si128(word);
}

ALWAYS_INLINE struct ends load_ends(const uint8_t *from, size_t length, size_t width)
{
    return (struct ends){load_word(from, width), load_word(from + length - width, width)};
}

ALWAYS_INLINE void store_ends(uint8_t *to, size_t length, size_t width, struct ends ends)
{
    memcpy(to, &ends.head, width);
    memcpy(to + length - width, &ends.tail, width);
}

ALWAYS_INLINE bool is_zero(__m128i word, size_t width)
{
    if (width < sizeof word)
        return _mm_cvtsi128_si64(word) == 0;
    return _mm_movemask_epi8(_mm_cmpeq_epi8(word, _mm_setzero_si128())) == 0xffff;
}

ALWAYS_INLINE __m128i escaped_bytes(struct ends shadow)
{
    __m128i escape = _mm_set1_epi8((char)SHADOW_ESCAPE);
    return _mm_cmpeq_epi8(shadow.head, escape) | _mm_cmpeq_epi8(shadow.tail, escape);
}

ALWAYS_INLINE void move_ends(uint8_t *to, const uint8_t *from, size_t length, size_t width)
{
    store_ends(to, length, width, load_ends(from, length, width));
}

ALWAYS_INLINE void move_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
    if (length > SHORT_BYTES)
        memmove(to, from, length);
    else
        BY_WIDTH(length, move_ends, to, from, length);
}

ALWAYS_INLINE bool overlap(guest_addr to, size_t to_length, guest_addr from, size_t from_length)
{
    return to - from < from_length || from - to < to_length;
}

/* Whether a fault half-way through a move could find its source overwritten. */
ALWAYS_INLINE bool is_fragile(guest_addr to, guest_addr from, size_t length)
{
    return overlap(to, length, from, length) && (crosses_page(to, length) || crosses_page(from, length));
}

/* Copies data and shadow if no error and no origin is involved. The range is not empty. */
ALWAYS_INLINE bool copy_quickly(guest_addr to, guest_addr from, size_t length)
{
    if (length > QUICK_BYTES)
        return false;
    bool source_clean = is_clean(from, length), both_clean = source_clean && is_clean(to, length);
    if (!both_clean &&
        (!is_plain(to, length) || !(source_clean || (!options.track_origins && is_plain(from, length)))))
        return false;
    if (UNLIKELY(is_fragile(to, from, length))) {
        touch_pages(from, length, false);
        touch_pages(to, length, true);
    }
    move_bytes(guest_pointer(to), guest_pointer(from), length);
    if (!both_clean)
        move_bytes(shadow_of(to), shadow_of(from), length);
    return true;
}

static void copy_exactly(guest_addr to, guest_addr from, size_t length, access_sizes write_sizes,
                         access_sizes read_sizes)
{
    report_transfer(to, from, length, write_sizes, read_sizes);
    memmove(guest_pointer(to), guest_pointer(from), length);
    shadow_move(to, from, length);
}

/* `name` is that of a function whose ranges must not overlap, or NULL. */
ALWAYS_INLINE void move_memory(const char *name, guest_addr to, guest_addr from, size_t length)
{
    if (UNLIKELY(length == 0))
        return;
    /* Compilers emit memcpy(p, p, n) for a structure that is assigned to itself. */
    if (UNLIKELY(name && overlap(to, length, from, length) && to != from))
        error_overlap(name, to, from, length);
    if (UNLIKELY(!copy_quickly(to, from, length))) {
        access_sizes sizes = (to ^ from) % 8 == 0 ? 8 | 2 | 1 : (to | from) % 2 == 0 ? 2 | 1 : 1;
        copy_exactly(to, from, length, sizes, sizes);
    }
}

OUT_OF_LINE bool move_any_length(struct cpu *cpu, const char *name, uint64_t result)
{
    check_arguments(DESTINATION, POINTER, LENGTH);
    move_memory(name, cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX]);
    return give(cpu, result);
}

/* move_bytes with the shadow, for one to two words of `width` bytes. False if it is not as simple as that. */
ALWAYS_INLINE bool move_words(guest_addr to, guest_addr from, size_t length, size_t width)
{
    struct ends source = load_ends(shadow_of(from), length, width);
    struct ends target = load_ends(shadow_of(to), length, width);
    bool both_clean = is_zero(source.head | source.tail | target.head | target.tail, width);
    if (!both_clean) {
        if (!is_zero(escaped_bytes(source) | escaped_bytes(target), width) || is_below_stack(to, length))
            return false;
        if (!is_zero(source.head | source.tail, width) &&
            (options.track_origins || is_below_stack(from, length)))
            return false;
    }
    move_ends(guest_pointer(to), guest_pointer(from), length, width);
    if (!both_clean)
        store_ends(shadow_of(to), length, width, source);
    return true;
}

ALWAYS_INLINE bool move(struct cpu *cpu, const char *name, uint64_t result)
{
    guest_addr to = cpu->gpr[RDI], from = cpu->gpr[RSI];
    size_t length = cpu->gpr[RDX];
    if (length - 1 < SHORT_BYTES && has_plain_arguments(DESTINATION, POINTER, LENGTH) &&
        !(name ? overlap(to, length, from, length) : is_fragile(to, from, length)) &&
        BY_WIDTH(length, move_words, to, from, length))
        return give(cpu, result);
    return move_any_length(cpu, name, result);
}

bool replace_memcpy(struct cpu *cpu)
{
    return move(cpu, "memcpy", cpu->gpr[RDI]);
}

bool replace_mempcpy(struct cpu *cpu)
{
    return move(cpu, "mempcpy", cpu->gpr[RDI] + cpu->gpr[RDX]);
}

bool replace_memmove(struct cpu *cpu)
{
    return move(cpu, NULL, cpu->gpr[RDI]);
}

bool replace_bcopy(struct cpu *cpu)
{
    check_arguments(POINTER, DESTINATION, LENGTH);
    move_memory(NULL, cpu->gpr[RSI], cpu->gpr[RDI], cpu->gpr[RDX]);
    return give(cpu, 0);
}

/* A fortified function has the destination's size as its fourth argument. */
static bool fits(const struct cpu *cpu)
{
    return cpu->gpr[RDX] <= cpu->gpr[RCX];
}

bool replace_memcpy_chk(struct cpu *cpu)
{
    return fits(cpu) && move(cpu, "memcpy_chk", cpu->gpr[RDI]);
}

bool replace_mempcpy_chk(struct cpu *cpu)
{
    return fits(cpu) && replace_mempcpy(cpu);
}

bool replace_memmove_chk(struct cpu *cpu)
{
    return fits(cpu) && replace_memmove(cpu);
}

/* --- Fills. --- */

ALWAYS_INLINE void fill_ends(uint8_t *to, uint8_t value, size_t length, size_t width)
{
    __m128i pattern = _mm_set1_epi8((char)value);
    store_ends(to, length, width, (struct ends){pattern, pattern});
}

ALWAYS_INLINE void fill_bytes(uint8_t *to, uint8_t value, size_t length)
{
    if (length > SHORT_BYTES)
        memset(to, value, length);
    else
        BY_WIDTH(length, fill_ends, to, value, length);
}

OUT_OF_LINE void fill_exactly(guest_addr to, uint8_t value, size_t length, access_sizes sizes)
{
    report_transfer(to, 0, length, sizes, 0);
    shadow_define_accessible(to, length);
    memset(guest_pointer(to), value, length);
}

ALWAYS_INLINE void fill(guest_addr to, uint8_t value, size_t length, access_sizes sizes)
{
    if (length == 0)
        return;
    if (length <= QUICK_BYTES && is_clean(to, length)) {
        fill_bytes(guest_pointer(to), value, length);
    } else if (length <= QUICK_BYTES && is_plain(to, length)) {
        fill_bytes(guest_pointer(to), value, length);
        fill_bytes(shadow_of(to), SHADOW_DEFINED, length);
    } else {
        fill_exactly(to, value, length, sizes);
    }
}

/* Gives each character of a filled range the undefined bits of the value in rsi. */
OUT_OF_LINE void spread_value_shadow(guest_addr to, size_t length, size_t unit)
{
    uint8_t bits[64];
    for (size_t offset = 0; offset < sizeof bits; offset += unit)
        memcpy(bits + offset, &register_shadow.gpr[RSI], unit);
    for (size_t offset = 0; offset < length; offset += sizeof bits)
        shadow_store(to + offset, MIN(length - offset, sizeof bits), bits, register_shadow.gpr_origin[RSI]);
}

bool replace_memset(struct cpu *cpu)
{
    check_arguments(DESTINATION, UNUSED, LENGTH);
    fill(cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX], 8 | 1);
    if (UNLIKELY((uint8_t)register_shadow.gpr[RSI]))
        spread_value_shadow(cpu->gpr[RDI], cpu->gpr[RDX], NARROW);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_memset_chk(struct cpu *cpu)
{
    return fits(cpu) && replace_memset(cpu);
}

bool replace_bzero(struct cpu *cpu)
{
    check_arguments(DESTINATION, LENGTH, UNUSED);
    fill(cpu->gpr[RDI], 0, cpu->gpr[RSI], 8 | 1);
    return give(cpu, 0);
}

bool replace_wmemset(struct cpu *cpu)
{
    check_arguments(DESTINATION, UNUSED, LENGTH);
    guest_addr to = cpu->gpr[RDI];
    size_t length = count_bytes(cpu->gpr[RDX], WIDE);
    fill(to, 0, length, WIDE);
    wmemset(guest_pointer(to), (wchar_t)cpu->gpr[RSI], cpu->gpr[RDX]);
    if (UNLIKELY((uint32_t)register_shadow.gpr[RSI]))
        spread_value_shadow(to, length, WIDE);
    return give(cpu, to);
}

bool replace_wmemset_chk(struct cpu *cpu)
{
    return fits(cpu) && replace_wmemset(cpu);
}

/* --- Strings. A search has already checked the source of each copy. --- */

ALWAYS_INLINE void copy_searched(guest_addr to, guest_addr from, size_t length, size_t unit)
{
    if (length && UNLIKELY(!copy_quickly(to, from, length)))
        copy_exactly(to, from, length, unit, 0);
}

/* Returns the address of the copy's terminator. */
ALWAYS_INLINE guest_addr copy_whole_string(const char *name, const struct cpu *cpu, size_t unit)
{
    check_arguments(DESTINATION, POINTER, UNUSED);
    guest_addr to = cpu->gpr[RDI], from = cpu->gpr[RSI];
    size_t length = measure_string(from, SIZE_MAX, unit) + unit;
    if (UNLIKELY(overlap(to, length, from, length)))
        error_overlap(name, to, from, 0);
    copy_searched(to, from, length, unit);
    return to + length - unit;
}

/* Returns the address where the padding starts. */
ALWAYS_INLINE guest_addr copy_and_pad(const char *name, const struct cpu *cpu, size_t unit)
{
    check_arguments(DESTINATION, POINTER, LENGTH);
    guest_addr to = cpu->gpr[RDI], from = cpu->gpr[RSI];
    size_t limit = count_bytes(cpu->gpr[RDX], unit), length = measure_string(from, limit, unit);
    if (UNLIKELY(overlap(to, limit, from, MIN(length + unit, limit))))
        error_overlap(name, to, from, cpu->gpr[RDX]);
    copy_searched(to, from, length, unit);
    fill(to + length, 0, limit - length, unit);
    return to + length;
}

/* `use` is LENGTH if rdx limits the characters taken from the source. */
ALWAYS_INLINE bool concatenate(const char *name, struct cpu *cpu, enum argument_use use, size_t unit)
{
    check_arguments(POINTER, POINTER, use);
    guest_addr string = cpu->gpr[RDI], from = cpu->gpr[RSI];
    size_t limit = use == LENGTH ? count_bytes(cpu->gpr[RDX], unit) : SIZE_MAX;
    size_t kept = measure_string(string, SIZE_MAX, unit), added = measure_string(from, limit, unit);
    if (limit && UNLIKELY(overlap(string, kept + added + unit, from, MIN(added + unit, limit))))
        error_overlap(name, string, from, use == LENGTH ? cpu->gpr[RDX] : 0);

    /* A fault must come before the old terminator is lost. */
    guest_addr to = string + kept;
    if (UNLIKELY(crosses_page(to, added + unit) || added >= QUICK_BYTES || !is_plain(to, added + unit))) {
        report_transfer(to, 0, added + unit, unit, 0);
        memmove(guest_pointer(to), guest_pointer(from), added);
        memset(guest_pointer(to + added), 0, unit);
        shadow_move(to, from, added);
        shadow_define_accessible(to + added, unit);
    } else {
        copy_searched(to, from, added, unit);
        fill(to + added, 0, unit, unit);
    }
    return give(cpu, string);
}

bool replace_strcpy(struct cpu *cpu)
{
    copy_whole_string("strcpy", cpu, NARROW);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_wcscpy(struct cpu *cpu)
{
    copy_whole_string("wcscpy", cpu, WIDE);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_stpcpy(struct cpu *cpu)
{
    return give(cpu, copy_whole_string("stpcpy", cpu, NARROW));
}

bool replace_wcpcpy(struct cpu *cpu)
{
    return give(cpu, copy_whole_string("wcpcpy", cpu, WIDE));
}

bool replace_strncpy(struct cpu *cpu)
{
    copy_and_pad("strncpy", cpu, NARROW);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_wcsncpy(struct cpu *cpu)
{
    copy_and_pad("wcsncpy", cpu, WIDE);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_stpncpy(struct cpu *cpu)
{
    return give(cpu, copy_and_pad("stpncpy", cpu, NARROW));
}

bool replace_wcpncpy(struct cpu *cpu)
{
    return give(cpu, copy_and_pad("wcpncpy", cpu, WIDE));
}

bool replace_strcat(struct cpu *cpu)
{
    return concatenate("strcat", cpu, UNUSED, NARROW);
}

bool replace_wcscat(struct cpu *cpu)
{
    return concatenate("wcscat", cpu, UNUSED, WIDE);
}

bool replace_strncat(struct cpu *cpu)
{
    return concatenate("strncat", cpu, LENGTH, NARROW);
}

bool replace_wcsncat(struct cpu *cpu)
{
    return concatenate("wcsncat", cpu, LENGTH, WIDE);
}

bool replace_strlcpy(struct cpu *cpu)
{
    check_arguments(DESTINATION, POINTER, LENGTH);
    guest_addr to = cpu->gpr[RDI], from = cpu->gpr[RSI];
    size_t room = cpu->gpr[RDX], length = measure_string(from, SIZE_MAX, NARROW);
    if (room) {
        size_t copied = MIN(length, room - 1);
        if (overlap(to, copied + 1, from, copied + 1))
            error_overlap("strlcpy", to, from, room);
        copy_searched(to, from, copied, NARROW);
        fill(to + copied, 0, 1, NARROW);
    }
    return give(cpu, length);
}

bool replace_memccpy(struct cpu *cpu)
{
    guest_addr to = cpu->gpr[RDI], from = cpu->gpr[RSI];
    uint8_t wanted = cpu->gpr[RDX];
    size_t length = cpu->gpr[RCX];
    if (register_shadow.gpr[RCX])
        error_undefined_condition(register_shadow.gpr_origin[RCX]);
    if (length == 0)
        return give(cpu, 0);
    check_arguments(DESTINATION, POINTER, CHARACTER);
    guest_addr found = (guest_addr)memchr(guest_pointer(from), wanted, length);
    if (found)
        length = found + 1 - from;
    check_search(from, length, NARROW, STOP_AT(wanted));
    if (overlap(to, length, from, length))
        error_overlap("memccpy", to, from, cpu->gpr[RCX]);
    copy_searched(to, from, length, NARROW);
    return give(cpu, found ? to + length : 0);
}
