/* The functions that search. The engine's C library finds the answer in the guest's data; the bytes that a
 * byte-wise search would have read to reach it are checked afterwards. */
#include <string.h>

#include "tools/memcheck/strings/check.h"
#include "tools/memcheck/strings/functions.h"

static const char *text_at(guest_addr address)
{
    return guest_pointer(address);
}

ALWAYS_INLINE bool give_length(struct cpu *cpu, enum argument_use limit_use, size_t unit)
{
    check_arguments(POINTER, limit_use, UNUSED);
    size_t limit = limit_use == LENGTH ? count_bytes(cpu->gpr[RSI], unit) : SIZE_MAX;
    return give(cpu, measure_string(cpu->gpr[RDI], limit, unit) / unit);
}

OUT_OF_LINE bool give_any_length(struct cpu *cpu)
{
    return give_length(cpu, UNUSED, NARROW);
}

bool replace_strlen(struct cpu *cpu)
{
    guest_addr start = cpu->gpr[RDI];
    if (has_plain_arguments(POINTER, UNUSED, UNUSED) && !crosses_page(start, 32)) {
        uint32_t terminators = zero_bytes(guest_pointer(start));
        if (terminators && !(~zero_bytes(shadow_of(start)) & (terminators ^ (terminators - 1))))
            return give(cpu, __builtin_ctz(terminators));
    }
    return give_any_length(cpu);
}

bool replace_strnlen(struct cpu *cpu)
{
    return give_length(cpu, LENGTH, NARROW);
}

bool replace_wcslen(struct cpu *cpu)
{
    return give_length(cpu, UNUSED, WIDE);
}

bool replace_wcsnlen(struct cpu *cpu)
{
    return give_length(cpu, LENGTH, WIDE);
}

/* The character in rsi. */
ALWAYS_INLINE uint32_t wanted_character(const struct cpu *cpu, size_t unit)
{
    return cpu->gpr[RSI] & used_bits(character_use(unit));
}

ALWAYS_INLINE bool find_in_memory(struct cpu *cpu, size_t unit)
{
    check_arguments(POINTER, character_use(unit), LENGTH);
    guest_addr start = cpu->gpr[RDI];
    uint32_t wanted = wanted_character(cpu, unit);
    size_t count = cpu->gpr[RDX];
    guest_addr found = unit == NARROW ? (guest_addr)memchr(guest_pointer(start), wanted, count)
                                      : (guest_addr)wmemchr(guest_pointer(start), wanted, count);
    check_search(start, found ? found + unit - start : count * unit, unit, STOP_AT(wanted));
    return give(cpu, found);
}

bool replace_memchr(struct cpu *cpu)
{
    return find_in_memory(cpu, NARROW);
}

bool replace_wmemchr(struct cpu *cpu)
{
    return find_in_memory(cpu, WIDE);
}

bool replace_rawmemchr(struct cpu *cpu)
{
    check_arguments(POINTER, CHARACTER, UNUSED);
    guest_addr start = cpu->gpr[RDI];
    uint32_t wanted = wanted_character(cpu, NARROW);
    guest_addr found = (guest_addr)rawmemchr(guest_pointer(start), wanted);
    check_search(start, found + 1 - start, NARROW, STOP_AT(wanted));
    return give(cpu, found);
}

bool replace_memrchr(struct cpu *cpu)
{
    check_arguments(POINTER, CHARACTER, LENGTH);
    guest_addr start = cpu->gpr[RDI], end = start + cpu->gpr[RDX];
    uint32_t wanted = wanted_character(cpu, NARROW);
    guest_addr found = (guest_addr)memrchr(guest_pointer(start), wanted, end - start);
    guest_addr lowest = found ? found : start;
    check_search(lowest, end - lowest, NARROW, STOP_AT(wanted));
    return give(cpu, found);
}

/* The address of the wanted character, or else of the terminator. */
ALWAYS_INLINE guest_addr find_first(const struct cpu *cpu, size_t unit)
{
    check_arguments(POINTER, character_use(unit), UNUSED);
    guest_addr start = cpu->gpr[RDI];
    uint32_t wanted = wanted_character(cpu, unit);
    guest_addr stop = unit == NARROW ? (guest_addr)strchrnul(text_at(start), wanted)
                                     : (guest_addr)wcschrnul(guest_pointer(start), wanted);
    check_search(start, stop + unit - start, unit, STOP_AT_END_OR(wanted));
    return stop;
}

bool replace_strchrnul(struct cpu *cpu)
{
    return give(cpu, find_first(cpu, NARROW));
}

bool replace_strchr(struct cpu *cpu)
{
    guest_addr stop = find_first(cpu, NARROW);
    return give(cpu, character_at(stop, NARROW) == wanted_character(cpu, NARROW) ? stop : 0);
}

bool replace_wcschr(struct cpu *cpu)
{
    guest_addr stop = find_first(cpu, WIDE);
    return give(cpu, character_at(stop, WIDE) == wanted_character(cpu, WIDE) ? stop : 0);
}

ALWAYS_INLINE bool find_last(struct cpu *cpu, size_t unit)
{
    check_arguments(POINTER, character_use(unit), UNUSED);
    guest_addr start = cpu->gpr[RDI];
    uint32_t wanted = wanted_character(cpu, unit);
    size_t length = string_bytes(start, SIZE_MAX, unit) + unit;
    check_search(start, length, unit, STOP_AT_END_OR(wanted));
    return give(cpu, unit == NARROW ? (guest_addr)memrchr(guest_pointer(start), wanted, length)
                                    : (guest_addr)wcsrchr(guest_pointer(start), wanted));
}

bool replace_strrchr(struct cpu *cpu)
{
    return find_last(cpu, NARROW);
}

bool replace_wcsrchr(struct cpu *cpu)
{
    return find_last(cpu, WIDE);
}

/* Checks the set or needle in rsi, and returns its length. */
ALWAYS_INLINE size_t check_pattern(const struct cpu *cpu)
{
    check_arguments(POINTER, POINTER, UNUSED);
    size_t length = strlen(text_at(cpu->gpr[RSI]));
    check_search(cpu->gpr[RSI], length + 1, NARROW, STOP_AT_ANY);
    return length;
}

bool replace_strspn(struct cpu *cpu)
{
    if (check_pattern(cpu) == 0)
        return give(cpu, 0);
    size_t span = strspn(text_at(cpu->gpr[RDI]), text_at(cpu->gpr[RSI]));
    check_search(cpu->gpr[RDI], span + 1, NARROW, STOP_AT_ANY);
    return give(cpu, span);
}

static size_t span_outside_set(const struct cpu *cpu)
{
    check_pattern(cpu);
    size_t span = strcspn(text_at(cpu->gpr[RDI]), text_at(cpu->gpr[RSI]));
    check_search(cpu->gpr[RDI], span + 1, NARROW, STOP_AT_ANY);
    return span;
}

bool replace_strcspn(struct cpu *cpu)
{
    return give(cpu, span_outside_set(cpu));
}

bool replace_strpbrk(struct cpu *cpu)
{
    guest_addr stop = cpu->gpr[RDI] + span_outside_set(cpu);
    return give(cpu, *text_at(stop) ? stop : 0);
}

bool replace_strstr(struct cpu *cpu)
{
    guest_addr start = cpu->gpr[RDI];
    size_t needle_length = check_pattern(cpu);
    guest_addr found = (guest_addr)strstr(text_at(start), text_at(cpu->gpr[RSI]));
    check_search(start, found ? found + needle_length - start : strlen(text_at(start)) + 1, NARROW,
                 STOP_AT_ANY);
    return give(cpu, found);
}
