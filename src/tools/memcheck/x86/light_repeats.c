/* The usual `rep stos` and `rep movs`: a short, rising run of defined values into accessible memory. */
#include "tools/memcheck/x86/light_repeats.h"

#include "tools/memcheck/shadow.h"

enum { LONGEST_RUN = 1024, WORD_BYTES = sizeof(uint64_t), GROUP_BYTES = 4 * WORD_BYTES };

PER_THREAD uint64_t repeat_pending;

/* A run is taken in groups of four words. The last group overlaps the one before, and in a short run the
 * words overlap. */
struct group {
    uint64_t *a, *b, *c, *d;
};

LIGHT_INLINE struct group group_at(guest_addr start, size_t at, size_t length)
{
    size_t size = MIN(length, GROUP_BYTES), last = size - WORD_BYTES;
    uintptr_t first = start + SHADOW_OFFSET + MIN(at, length - size);
    return (struct group){(uint64_t *)first, (uint64_t *)(first + MIN(last, WORD_BYTES)),
                          (uint64_t *)(first + MIN(last, 2 * WORD_BYTES)), (uint64_t *)(first + last)};
}

LIGHT_INLINE bool is_defined(struct group group)
{
    return !(*group.a | *group.b | *group.c | *group.d);
}

LIGHT_INLINE bool is_accessible(struct group group)
{
    return (*group.a & *group.b & *group.c & *group.d) == UINT64_MAX ||
           !(has_escape(*group.a) || has_escape(*group.b) || has_escape(*group.c) || has_escape(*group.d));
}

/* 0 if the run is not a usual one. */
LIGHT_INLINE size_t length_of(uint64_t count)
{
    size_t length = count * repeat_pending;
    bool rises = !(__builtin_ia32_readeflags_u64() & FLAG_DF);
    return count <= LONGEST_RUN && length >= WORD_BYTES && length <= LONGEST_RUN && rises ? length : 0;
}

LIGHT_INLINE void define_run(guest_addr start, size_t length)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    if (start >= GUEST_END - LONGEST_RUN ||
        (start + RED_ZONE_BYTES < sp && start + length > vcpu.stack_floor))
        return;
    if (start < sp && start + length + RED_ZONE_BYTES > sp)
        red_zone_written_at = sp;
    for (size_t at = 0; at < length; at += GROUP_BYTES) {
        struct group group = group_at(start, at, length);
        if (is_defined(group))
            continue;
        if (!is_accessible(group))
            return;
        *group.a = *group.b = *group.c = *group.d = 0;
    }
    repeat_pending = 0;
}

LIGHT void light_repeat_store(guest_addr rdi, guest_addr rsi, uint64_t rdx, uint64_t rcx)
{
    (void)rsi, (void)rdx;
    size_t length = length_of(rcx);
    if (length)
        define_run(rdi, length);
}

LIGHT void light_repeat_copy(guest_addr rdi, guest_addr rsi, uint64_t rdx, uint64_t rcx)
{
    (void)rdx;
    size_t length = length_of(rcx);
    if (!length || rsi >= GUEST_END - LONGEST_RUN)
        return;
    for (size_t at = 0; at < length; at += GROUP_BYTES)
        if (!is_defined(group_at(rsi, at, length)))
            return;
    define_run(rdi, length);
}
