/* The functions that write: copies, concatenations and fills. Data moves before its shadow, so that a fault
 * leaves the shadow as it was. */
#include <string.h>

#include "base/options.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/strings/check.h"
#include "tools/memcheck/strings/functions.h"

/* Moves between `width` and twice as many bytes, as a first and a last word. */
#define MOVE_ENDS(type)                                                                                      \
    do {                                                                                                     \
        type head, tail;                                                                                     \
        memcpy(&head, from, sizeof head);                                                                    \
        memcpy(&tail, from + length - sizeof tail, sizeof tail);                                             \
        memcpy(to, &head, sizeof head);                                                                      \
        memcpy(to + length - sizeof tail, &tail, sizeof tail);                                               \
    } while (0)

/* memmove, with no call for 1 to 32 bytes. */
ALWAYS_INLINE void move_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
    if (length > 32)
        memmove(to, from, length);
    else if (length >= 16)
        MOVE_ENDS(__m128i);
    else if (length >= 8)
        MOVE_ENDS(uint64_t);
    else if (length >= 4)
        MOVE_ENDS(uint32_t);
    else if (length >= 2)
        MOVE_ENDS(uint16_t);
    else
        *to = *from;
}

ALWAYS_INLINE bool overlap(guest_addr to, size_t to_length, guest_addr from, size_t from_length)
{
    return to - from < from_length || from - to < to_length;
}

ALWAYS_INLINE bool crosses_page(guest_addr start, size_t length)
{
    return start % PAGE_BYTES + length > PAGE_BYTES;
}

/* Copies data and shadow if no error and no origin is involved. The range is not empty. */
ALWAYS_INLINE bool copy_quickly(guest_addr to, guest_addr from, size_t length)
{
    if (length > QUICK_BYTES)
        return false;
    bool source_clean = is_clean(from, length);
    if (LIKELY(source_clean && is_clean(to, length))) {
        move_bytes(guest_pointer(to), guest_pointer(from), length);
        return true;
    }
    if (!is_plain(to, length) || !(source_clean || (!options.track_origins && is_plain(from, length))))
        return false;
    move_bytes(guest_pointer(to), guest_pointer(from), length);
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

static __attribute__((noinline)) void move_memory_exactly(guest_addr to, guest_addr from, size_t length)
{
    access_sizes sizes = (to ^ from) % 8 == 0 ? 8 | 2 | 1 : (to | from) % 2 == 0 ? 2 | 1 : 1;
    copy_exactly(to, from, length, sizes, sizes);
}

/* `name` is that of a function whose ranges must not overlap, or NULL. */
ALWAYS_INLINE void move_memory(const char *name, guest_addr to, guest_addr from, size_t length)
{
    check_arguments(POINTER, POINTER, LENGTH);
    if (UNLIKELY(length == 0))
        return;
    bool restartable = true;
    if (overlap(to, length, from, length)) {
        /* Compilers emit memcpy(p, p, n) for a structure that is assigned to itself. */
        if (name && to != from)
            error_overlap(name, to, from, length);
        restartable = !crosses_page(to, length) && !crosses_page(from, length);
    }
    if (UNLIKELY(!restartable || !copy_quickly(to, from, length)))
        move_memory_exactly(to, from, length);
}

bool replace_memcpy(struct cpu *cpu)
{
    move_memory("memcpy", cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX]);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_mempcpy(struct cpu *cpu)
{
    move_memory("mempcpy", cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX]);
    return give(cpu, cpu->gpr[RDI] + cpu->gpr[RDX]);
}

bool replace_memmove(struct cpu *cpu)
{
    move_memory(NULL, cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX]);
    return give(cpu, cpu->gpr[RDI]);
}

bool replace_bcopy(struct cpu *cpu)
{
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
    if (!fits(cpu))
        return false;
    move_memory("memcpy_chk", cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX]);
    return give(cpu, cpu->gpr[RDI]);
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

ALWAYS_INLINE void fill_bytes(uint8_t *to, uint8_t value, size_t length)
{
    __m128i_u pattern = _mm_set1_epi8((char)value);
    uint64_t word = (uint64_t)pattern[0];
    if (length > 32) {
        memset(to, value, length);
    } else if (length >= 16) {
        memcpy(to, &pattern, 16);
        memcpy(to + length - 16, &pattern, 16);
    } else if (length >= 8) {
        memcpy(to, &word, 8);
        memcpy(to + length - 8, &word, 8);
    } else if (length >= 4) {
        memcpy(to, &word, 4);
        memcpy(to + length - 4, &word, 4);
    } else {
        to[0] = to[length / 2] = to[length - 1] = value;
    }
}

static __attribute__((noinline)) void fill_exactly(guest_addr to, uint8_t value, size_t length,
                                                   access_sizes sizes)
{
    report_transfer(to, 0, length, sizes, 0);
    memset(guest_pointer(to), value, length);
    shadow_define_accessible(to, length);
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
static __attribute__((noinline)) void spread_value_shadow(guest_addr to, size_t length, size_t unit)
{
    uint8_t bits[64];
    for (size_t offset = 0; offset < sizeof bits; offset += unit)
        memcpy(bits + offset, &register_shadow.gpr[RSI], unit);
    for (size_t offset = 0; offset < length; offset += sizeof bits)
        shadow_store(to + offset, MIN(length - offset, sizeof bits), bits, register_shadow.gpr_origin[RSI]);
}

bool replace_memset(struct cpu *cpu)
{
    check_arguments(POINTER, UNUSED, LENGTH);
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
    check_arguments(POINTER, LENGTH, UNUSED);
    fill(cpu->gpr[RDI], 0, cpu->gpr[RSI], 8 | 1);
    return give(cpu, 0);
}

bool replace_wmemset(struct cpu *cpu)
{
    check_arguments(POINTER, UNUSED, LENGTH);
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
    check_arguments(POINTER, POINTER, UNUSED);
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
    check_arguments(POINTER, POINTER, LENGTH);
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
    check_arguments(POINTER, POINTER, LENGTH);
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
    check_arguments(POINTER, POINTER, CHARACTER);
    guest_addr found = (guest_addr)memchr(guest_pointer(from), wanted, length);
    if (found)
        length = found + 1 - from;
    check_search(from, length, NARROW, STOP_AT(wanted));
    if (overlap(to, length, from, length))
        error_overlap("memccpy", to, from, cpu->gpr[RCX]);
    copy_searched(to, from, length, NARROW);
    return give(cpu, found ? to + length : 0);
}
