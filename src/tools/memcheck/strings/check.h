/* The checks that the string replacements share: quick inline tests of the shadow, and the exact, reporting
 * versions that run when one fails. Lengths are in bytes; `unit` is the size of a character, 1 or 4. */
#pragma once

#include <emmintrin.h>
#include <string.h>
#include <wchar.h>

#include "tools/memcheck/x86/registers.h"
#include "translate/translate.h"

/* The hottest functions try their shortest case first and tail-call the rest, so that it saves no registers.
 */
#define OUT_OF_LINE static __attribute__((noinline))

enum { NARROW = 1, WIDE = sizeof(wchar_t) };
/* The longest range that is scanned inline, and the longest that is copied without the shadow module. */
enum { INLINE_BYTES = 128, QUICK_BYTES = 128 << 10 };

ALWAYS_INLINE __m128i load_vector(const void *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

ALWAYS_INLINE __m128i bytes_equal(const uint8_t *from, uint8_t value)
{
    return _mm_cmpeq_epi8(load_vector(from), _mm_set1_epi8((char)value));
}

/* A bit for each of 32 bytes that is 0. */
ALWAYS_INLINE uint32_t zero_bytes(const uint8_t *from)
{
    return _mm_movemask_epi8(bytes_equal(from, 0)) | (uint32_t)_mm_movemask_epi8(bytes_equal(from + 16, 0))
                                                         << 16;
}

bool is_long_range_clean(guest_addr start, size_t length);

/* Whether the shadow of the range is all 0, so that it is accessible and defined. The range is not empty. */
ALWAYS_INLINE bool is_clean(guest_addr start, size_t length)
{
    const uint8_t *shadow = shadow_of(start);
    if (length <= 32)
        return ~zero_bytes(shadow) << (32 - length) == 0;
    if (length > INLINE_BYTES)
        return is_long_range_clean(start, length);
    __m128i bits = load_vector(shadow + length - 32) | load_vector(shadow + length - 16);
    for (size_t offset = 0; offset < length - 32; offset += 32)
        bits |= load_vector(shadow + offset) | load_vector(shadow + offset + 16);
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bits, _mm_setzero_si128())) == 0xffff;
}

/* Whether the range may meet dead stack or the red zone. */
ALWAYS_INLINE bool is_below_stack(guest_addr start, size_t length)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    return start < sp && start + length > MIN(vcpu.stack_floor, sp - RED_ZONE_BYTES);
}

/* True only if a range of 1 to QUICK_BYTES bytes is accessible, has no escaped shadow, and lies neither in
 * dead stack nor in the red zone. Its shadow may then be copied or overwritten as it is. */
ALWAYS_INLINE bool is_plain(guest_addr start, size_t length)
{
    if (is_below_stack(start, length))
        return false;
    const uint8_t *shadow = shadow_of(start);
    if (length <= 16)
        return (size_t)__builtin_ctz(_mm_movemask_epi8(bytes_equal(shadow, SHADOW_ESCAPE)) | 1 << 16) >=
               length;
    if (length > INLINE_BYTES)
        return !memchr(shadow, SHADOW_ESCAPE, length);
    __m128i escapes = bytes_equal(shadow + length - 16, SHADOW_ESCAPE);
    for (size_t offset = 0; offset < length - 16; offset += 16)
        escapes |= bytes_equal(shadow + offset, SHADOW_ESCAPE);
    return !_mm_movemask_epi8(escapes);
}

/* How a function uses an argument register. */
enum argument_use { UNUSED, POINTER, DESTINATION, LENGTH, CHARACTER, WIDE_CHARACTER };

ALWAYS_INLINE uint64_t used_bits(enum argument_use use)
{
    return use == UNUSED ? 0 : use == CHARACTER ? UINT8_MAX : use == WIDE_CHARACTER ? UINT32_MAX : UINT64_MAX;
}

void report_arguments(enum argument_use rdi, enum argument_use rsi, enum argument_use rdx);

ALWAYS_INLINE bool is_pointer(enum argument_use use)
{
    return use == POINTER || use == DESTINATION;
}

/* Not 0 if the argument has undefined bits, or points outside the guest. */
ALWAYS_INLINE uint64_t suspect_bits(enum gpr gpr, enum argument_use use)
{
    return (register_shadow.gpr[gpr] & used_bits(use)) |
           (is_pointer(use) ? vcpu.cpu.gpr[gpr] / GUEST_END : 0);
}

ALWAYS_INLINE bool has_plain_arguments(enum argument_use rdi, enum argument_use rsi, enum argument_use rdx)
{
    return LIKELY(!(suspect_bits(RDI, rdi) | suspect_bits(RSI, rsi) | suspect_bits(RDX, rdx)));
}

/* Unless a length is 0, it faults on a pointer outside the guest. */
ALWAYS_INLINE void check_arguments(enum argument_use rdi, enum argument_use rsi, enum argument_use rdx)
{
    if (!has_plain_arguments(rdi, rsi, rdx))
        report_arguments(rdi, rsi, rdx);
}

ALWAYS_INLINE enum argument_use character_use(size_t unit)
{
    return unit == NARROW ? CHARACTER : WIDE_CHARACTER;
}

/* A count of characters in bytes; one that overflows means no limit. */
ALWAYS_INLINE size_t count_bytes(size_t count, size_t unit)
{
    return MIN(count, SIZE_MAX / unit) * unit;
}

ALWAYS_INLINE uint32_t character_at(guest_addr address, size_t unit)
{
    return unit == NARROW ? *(const uint8_t *)guest_pointer(address)
                          : *(const uint32_t *)guest_pointer(address);
}

/* Ends a replacement. */
ALWAYS_INLINE bool give(struct cpu *cpu, uint64_t result)
{
    cpu->gpr[RAX] = result;
    register_shadow.gpr[RAX] = 0;
    return true;
}

/* The characters that a search tells from all others. An undefined one that can be neither is harmless. */
struct stops {
    uint32_t first, second;
    bool any; /* every bit matters */
};
#define STOP_AT(character) ((struct stops){character, character, false})
#define STOP_AT_END_OR(character) ((struct stops){0, character, false})
#define STOP_AT_ANY ((struct stops){0, 0, true})

void report_search(guest_addr start, size_t length, size_t unit, struct stops stops);

/* Checks a range that a search has examined. */
ALWAYS_INLINE void check_search(guest_addr start, size_t length, size_t unit, struct stops stops)
{
    if (length && UNLIKELY(!is_clean(start, length)))
        report_search(start, length, unit, stops);
}

/* Checks two ranges that were compared character by character, up to the first difference. */
void report_comparison(guest_addr left, guest_addr right, size_t length, size_t unit);

/* A set of access sizes, each being its own bit. An invalid access is reported with the largest size whose
 * aligned word lies within the range, as Valgrind's loops would make it. */
typedef unsigned access_sizes;

/* Reports each invalid access of a copy or, with `read_sizes` 0, just its writes. Then it takes any fault
 * that the range holds, so that a function that the guest's handler resumes starts from unchanged data. */
void report_transfer(guest_addr to, guest_addr from, size_t length, access_sizes write_sizes,
                     access_sizes read_sizes);

/* Takes any fault that the range holds. */
void touch_pages(guest_addr start, size_t length, bool is_write);

ALWAYS_INLINE bool crosses_page(guest_addr start, size_t length)
{
    return start % PAGE_BYTES + length > PAGE_BYTES;
}

/* The length of a string, up to `limit`, in bytes. Nothing is checked. */
ALWAYS_INLINE size_t string_bytes(guest_addr string, size_t limit, size_t unit)
{
    const void *text = guest_pointer(string);
    if (__builtin_constant_p(limit) && limit == SIZE_MAX)
        return unit == NARROW ? strlen(text) : wcslen(text) * WIDE;
    return unit == NARROW ? strnlen(text, limit) : wcsnlen(text, limit / WIDE) * WIDE;
}

/* The same, checked. */
ALWAYS_INLINE size_t measure_string(guest_addr string, size_t limit, size_t unit)
{
    size_t length = string_bytes(string, limit, unit);
    check_search(string, MIN(length + unit, limit), unit, STOP_AT(0));
    return length;
}
