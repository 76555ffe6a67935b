/* The functions that compare. Their results are glibc's and musl's: the difference of the first unequal
 * bytes, or -1 and 1 for wide characters. */
#include <locale.h>
#include <stdatomic.h>

#include "tools/memcheck/strings/check.h"
#include "tools/memcheck/strings/functions.h"
#include "tools/x86/code.h"

enum ending { AT_LIMIT, AT_TERMINATOR };

ALWAYS_INLINE size_t bytes_left_in_page(guest_addr address)
{
    return PAGE_BYTES - address % PAGE_BYTES;
}

/* A bit for each of 16 bytes that differs or is part of a terminator. */
ALWAYS_INLINE unsigned stopping_bytes(guest_addr left, guest_addr right, size_t unit, enum ending ending)
{
    __m128i characters = load_vector(guest_pointer(left)), zero = _mm_setzero_si128();
    __m128i same = _mm_cmpeq_epi8(characters, load_vector(guest_pointer(right)));
    if (ending == AT_TERMINATOR)
        same &= ~(unit == NARROW ? _mm_cmpeq_epi8(characters, zero) : _mm_cmpeq_epi32(characters, zero));
    return _mm_movemask_epi8(same) ^ 0xffff;
}

/* The offset of the first character that differs or ends the strings, or else `limit` or more. It reads
 * ahead only within pages that a byte-wise comparison reads. */
ALWAYS_INLINE size_t common_prefix(guest_addr left, guest_addr right, size_t limit, size_t unit,
                                   enum ending ending)
{
    size_t offset = 0;
    while (offset < limit) {
        size_t room = MIN(bytes_left_in_page(left + offset), bytes_left_in_page(right + offset));
        if (UNLIKELY(room < 16)) {
            uint32_t character = character_at(left + offset, unit);
            if (character != character_at(right + offset, unit) || (ending == AT_TERMINATOR && !character))
                break;
            offset += unit;
            continue;
        }
        size_t end = MIN(offset + room - 15, limit);
        do {
            unsigned stops = stopping_bytes(left + offset, right + offset, unit, ending);
            if (stops)
                return offset + align_down(__builtin_ctz(stops), unit);
            offset += 16;
        } while (offset < end);
    }
    return offset;
}

ALWAYS_INLINE void check_comparison(guest_addr left, guest_addr right, size_t length, size_t unit)
{
    if (length && UNLIKELY(!is_clean(left, length) || !is_clean(right, length)))
        report_comparison(left, right, length, unit);
}

/* `limit_use` is LENGTH if rdx limits the characters compared. */
ALWAYS_INLINE bool compare(struct cpu *cpu, enum argument_use limit_use, size_t unit, enum ending ending)
{
    check_arguments(POINTER, POINTER, limit_use);
    guest_addr left = cpu->gpr[RDI], right = cpu->gpr[RSI];
    size_t limit = limit_use == LENGTH ? count_bytes(cpu->gpr[RDX], unit) : SIZE_MAX;
    /* The C library has wider vectors, but cannot say where a difference is. */
    bool is_equal = ending == AT_LIMIT && limit > INLINE_BYTES &&
                    !memcmp(guest_pointer(left), guest_pointer(right), limit);
    size_t offset = is_equal ? limit : common_prefix(left, right, limit, unit, ending);
    if (offset >= limit) {
        check_comparison(left, right, limit, unit);
        return give(cpu, 0);
    }
    check_comparison(left, right, offset + unit, unit);
    int32_t first = character_at(left + offset, unit), second = character_at(right + offset, unit);
    return give(cpu, (uint32_t)(unit == NARROW ? first - second : (first > second) - (first < second)));
}

/* Finishes a comparison of bytes that their first 16 decide, if those that count are clean. */
ALWAYS_INLINE bool compare_short(struct cpu *cpu, enum argument_use limit_use, enum ending ending)
{
    guest_addr left = cpu->gpr[RDI], right = cpu->gpr[RSI];
    size_t limit = limit_use == LENGTH ? cpu->gpr[RDX] : SIZE_MAX;
    if (!has_plain_arguments(POINTER, POINTER, limit_use) || !limit || crosses_page(left, 16) ||
        crosses_page(right, 16))
        return false;
    unsigned stops = stopping_bytes(left, right, NARROW, ending) | 1U << MIN(limit - 1, 16);
    __m128i shadows = load_vector(shadow_of(left)) | load_vector(shadow_of(right));
    unsigned clean = _mm_movemask_epi8(_mm_cmpeq_epi8(shadows, _mm_setzero_si128()));
    if (~clean & (stops ^ (stops - 1)))
        return false;
    unsigned last = __builtin_ctz(stops);
    return give(cpu, character_at(left + last, NARROW) - character_at(right + last, NARROW));
}

OUT_OF_LINE bool compare_memory(struct cpu *cpu)
{
    return compare(cpu, LENGTH, NARROW, AT_LIMIT);
}

OUT_OF_LINE bool compare_strings(struct cpu *cpu)
{
    return compare(cpu, UNUSED, NARROW, AT_TERMINATOR);
}

bool replace_memcmp(struct cpu *cpu)
{
    return compare_short(cpu, LENGTH, AT_LIMIT) || compare_memory(cpu);
}

bool replace_wmemcmp(struct cpu *cpu)
{
    return compare(cpu, LENGTH, WIDE, AT_LIMIT);
}

bool replace_strcmp(struct cpu *cpu)
{
    return compare_short(cpu, UNUSED, AT_TERMINATOR) || compare_strings(cpu);
}

bool replace_strncmp(struct cpu *cpu)
{
    return compare(cpu, LENGTH, NARROW, AT_TERMINATOR);
}

bool replace_wcscmp(struct cpu *cpu)
{
    return compare(cpu, UNUSED, WIDE, AT_TERMINATOR);
}

bool replace_wcsncmp(struct cpu *cpu)
{
    return compare(cpu, LENGTH, WIDE, AT_TERMINATOR);
}

/* --- Without regard to case, by the tables of the guest's glibc. --- */

static _Atomic guest_addr case_table_locator;
/* Of the table's pointer from the thread pointer; 0 until it is known. */
static _Atomic int64_t case_table_offset;

void note_case_table_locator(guest_addr function)
{
    guest_addr none = 0;
    atomic_compare_exchange_strong(&case_table_locator, &none, function);
}

/* NULL stands for the C locale. */
static const int *thread_case_table(const struct cpu *cpu)
{
    int64_t offset = atomic_load_explicit(&case_table_offset, memory_order_relaxed);
    /* The locator takes it from the GOT, which is not yet filled when the library is loaded. */
    int64_t found;
    if (UNLIKELY(!offset) && case_table_locator && code_thread_offset(case_table_locator, &found))
        case_table_offset = offset = found;
    return offset && cpu->fs_base ? *(const int **)guest_pointer(cpu->fs_base + offset) : NULL;
}

static const int *locale_case_table(guest_addr locale)
{
    return ((locale_t)guest_pointer(locale))->__ctype_tolower;
}

ALWAYS_INLINE int lower_case(const int *table, int character)
{
    return table                                  ? table[character]
           : character >= 'A' && character <= 'Z' ? character - 'A' + 'a'
                                                  : character;
}

static bool compare_caseless(struct cpu *cpu, enum argument_use limit_use, const int *table)
{
    check_arguments(POINTER, POINTER, limit_use);
    guest_addr left = cpu->gpr[RDI], right = cpu->gpr[RSI];
    size_t limit = limit_use == LENGTH ? cpu->gpr[RDX] : SIZE_MAX, offset = 0;
    int difference = 0;
    while (offset < limit) {
        offset += common_prefix(left + offset, right + offset, limit - offset, NARROW, AT_TERMINATOR);
        if (offset >= limit)
            break;
        int first = character_at(left + offset, NARROW), second = character_at(right + offset, NARROW);
        difference = lower_case(table, first) - lower_case(table, second);
        offset++;
        if (difference || !first)
            break;
    }
    check_comparison(left, right, MIN(offset, limit), NARROW);
    return give(cpu, (uint32_t)difference);
}

bool replace_strcasecmp(struct cpu *cpu)
{
    return compare_caseless(cpu, UNUSED, thread_case_table(cpu));
}

bool replace_strncasecmp(struct cpu *cpu)
{
    return compare_caseless(cpu, LENGTH, thread_case_table(cpu));
}

bool replace_strcasecmp_l(struct cpu *cpu)
{
    return compare_caseless(cpu, UNUSED, locale_case_table(cpu->gpr[RDX]));
}

bool replace_strncasecmp_l(struct cpu *cpu)
{
    return compare_caseless(cpu, LENGTH, locale_case_table(cpu->gpr[RCX]));
}
