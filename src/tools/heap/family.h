/* The malloc and operator new families: what each function's arguments mean, and how it fails.
 *
 * A tool includes this in one file, so that its allocator is inlined into every function. It defines the
 * primitives that are declared first, and MISUSE(report), which makes the report or drops it. FUNCTION_TABLE
 * names the table of replacements that it gets. */
#pragma once

#include <errno.h>

#include "base/log.h"
#include "base/options.h"
#include "linux/mappings.h"
#include "tools/heap/functions.h"
#include "tools/heap/spans.h"
#include "tools/intercept.h"

#define NO_SIZE SIZE_MAX

/* What a call says about the block that it frees. */
struct claim {
    enum family family;
    size_t size;      /* or NO_SIZE */
    size_t alignment; /* 0 for the default */
};

/* --- The tool's primitives. --- */

/* `index` is from 0. */
ALWAYS_INLINE uint64_t argument(const struct cpu *cpu, int index);
/* Sets the result, and returns true. */
ALWAYS_INLINE bool give(struct cpu *cpu, uint64_t result);
/* Stores a result as the guest's own code would. */
static void store(guest_addr to, const void *value, size_t size);

/* These return 0 if there is no memory. allocate_block may pass the call on to allocate_checked. */
static guest_addr take_block(const struct heap_request *request);
ALWAYS_INLINE guest_addr allocate_block(const struct cpu *cpu, const char *function, size_t size,
                                        enum family family, bool zeroed);
/* These return false if the guest's own code has to do it. */
ALWAYS_INLINE bool free_block(const struct cpu *cpu, guest_addr start, enum family family, size_t size);
static bool free_checked(const struct cpu *cpu, guest_addr start, struct claim claim);
static bool resize(struct cpu *cpu, guest_addr old, struct heap_request request);

static struct placed_block live_block_at(guest_addr start);
static size_t bytes_in_use(void);

/* --- Results. --- */

static bool fail(struct cpu *cpu, int error)
{
    intercept_set_errno(cpu, error);
    return give(cpu, 0);
}

static bool give_block(struct cpu *cpu, guest_addr start)
{
    return start ? give(cpu, start) : fail(cpu, ENOMEM);
}

static bool is_power_of_two(size_t value)
{
    return value && !(value & (value - 1));
}

static bool is_fishy(const char *function, const char *name, size_t value)
{
    (void)function, (void)name;
    if ((int64_t)value < 0)
        MISUSE(error_fishy_value(function, name, (int64_t)value));
    return (int64_t)value < 0;
}

/* --- Allocating. --- */

/* An operator new that finds no memory lets the guest's own run, to call the handler or to throw. That one
 * calls malloc or its like, whose block is then still the operator's. */
static PER_THREAD struct {
    guest_addr entry, sp;
    struct heap_request request;
} retry;

static bool is_retry(const struct cpu *cpu, size_t size)
{
    enum { OPERATOR_CODE_BYTES = 160, OPERATOR_FRAME_BYTES = 128 };
    guest_addr sp = cpu->gpr[RSP];
    return retry.sp - sp <= OPERATOR_FRAME_BYTES && size - retry.request.size <= retry.request.alignment &&
           (sp == retry.sp || *(guest_addr *)guest_pointer(sp) - retry.entry < OPERATOR_CODE_BYTES);
}

/* `function` is the name that a fishy size is reported under. Returns 0 on failure. */
static guest_addr allocate_checked(const struct cpu *cpu, const char *function, struct heap_request request)
{
    if (is_retry(cpu, request.size))
        request = retry.request;
    else if (is_fishy(function, "size", request.size))
        return 0;
    else
        request.stack = trace_here(cpu->rip);
    guest_addr start = take_block(&request);
    if (options.trace_malloc)
        log_detail("%s(%zu) = 0x%lX", function, request.size, start);
    if (start)
        retry.sp = 0;
    return start;
}

static bool replace_malloc(struct cpu *cpu)
{
    return give_block(cpu, allocate_block(cpu, "malloc", argument(cpu, 0), FAMILY_MALLOC, false));
}

static bool replace_calloc(struct cpu *cpu)
{
    size_t count = argument(cpu, 0), each = argument(cpu, 1), size;
    if (__builtin_mul_overflow(count, each, &size) || is_fishy("calloc", "nmemb", count) ||
        is_fishy("calloc", "size", each) || (int64_t)size < 0)
        return fail(cpu, ENOMEM);
    return give_block(cpu, allocate_block(cpu, "calloc", size, FAMILY_MALLOC, true));
}

static guest_addr allocate_aligned(const struct cpu *cpu, const char *function, size_t size, size_t alignment)
{
    return allocate_checked(cpu, function, (struct heap_request){.size = size, .alignment = alignment});
}

static bool replace_memalign(struct cpu *cpu)
{
    size_t alignment = argument(cpu, 0), size = argument(cpu, 1);
    if (!is_power_of_two(alignment))
        MISUSE(error_invalid_alignment(alignment, "should be power of 2"));
    if (!size)
        MISUSE(error_zero_size());
    if (alignment > 1UL << 63)
        return fail(cpu, EINVAL);
    alignment = alignment <= 1 ? 1 : 2UL << (63 - __builtin_clzl(alignment - 1)); /* as glibc rounds it */
    return give_block(cpu, allocate_aligned(cpu, "memalign", size, alignment));
}

static bool replace_aligned_alloc(struct cpu *cpu)
{
    size_t alignment = argument(cpu, 0), size = argument(cpu, 1);
    if (!is_power_of_two(alignment)) {
        MISUSE(error_invalid_alignment(alignment, "should be a power of 2"));
        return fail(cpu, EINVAL);
    }
    if (size % alignment)
        MISUSE(error_size_not_multiple(size, alignment));
    if (!size)
        MISUSE(error_zero_size());
    return give_block(cpu, allocate_aligned(cpu, "aligned_alloc", size, alignment));
}

static bool replace_posix_memalign(struct cpu *cpu)
{
    guest_addr result = argument(cpu, 0);
    size_t alignment = argument(cpu, 1), size = argument(cpu, 2);
    if (!is_power_of_two(alignment) || alignment < sizeof(void *)) {
        MISUSE(error_invalid_alignment(alignment,
                                       "should be non-zero, a power of 2 and a multiple of sizeof(void*)"));
        return give(cpu, EINVAL);
    }
    if (!size)
        MISUSE(error_zero_size());
    guest_addr start = allocate_aligned(cpu, "posix_memalign", size, alignment);
    if (start)
        store(result, &start, sizeof start);
    return give(cpu, start ? 0 : ENOMEM);
}

static bool replace_valloc(struct cpu *cpu)
{
    return give_block(cpu, allocate_aligned(cpu, "valloc", argument(cpu, 0), PAGE_BYTES));
}

static bool replace_pvalloc(struct cpu *cpu)
{
    size_t size = argument(cpu, 0);
    size = (int64_t)size < 0 ? size : align_up(size, PAGE_BYTES);
    return give_block(cpu, allocate_aligned(cpu, "pvalloc", size, PAGE_BYTES));
}

static bool decline_new(struct cpu *cpu, struct heap_request request)
{
    /* The guest's own may round a negative size up to 0, and then succeed. */
    cpu->gpr[RDI] = request.size = MIN(request.size, GUEST_END);
    if (!is_retry(cpu, request.size)) {
        request.stack = trace_here(cpu->rip);
        retry.request = request;
    }
    retry.entry = cpu->rip;
    retry.sp = cpu->gpr[RSP];
    return false;
}

ALWAYS_INLINE bool plain_new(struct cpu *cpu, enum family family)
{
    size_t size = argument(cpu, 0);
    const char *name = family == FAMILY_NEW ? "__builtin_new" : "__builtin_vec_new";
    guest_addr start = allocate_block(cpu, name, size, family, false);
    return LIKELY(start) ? give(cpu, start) : decline_new(cpu, (struct heap_request){size, .family = family});
}

static bool check_operator_alignment(size_t alignment)
{
    if (!is_power_of_two(alignment))
        MISUSE(error_invalid_alignment(alignment, "should be non-zero and a power of 2"));
    return is_power_of_two(alignment);
}

static bool aligned_new(struct cpu *cpu, enum family family, bool throws)
{
    struct heap_request request = {.size = argument(cpu, 0), .family = family};
    request.alignment = argument(cpu, 1);
    if (!check_operator_alignment(request.alignment))
        return !throws && give(cpu, 0);
    const char *name = family == FAMILY_NEW ? "__builtin_new_aligned" : "__builtin_vec_new_aligned";
    guest_addr start = allocate_checked(cpu, name, request);
    return start ? give(cpu, start) : decline_new(cpu, request);
}

/* --- Freeing. --- */

static bool replace_free(struct cpu *cpu)
{
    return free_block(cpu, argument(cpu, 0), FAMILY_MALLOC, NO_SIZE);
}

static bool replace_free_sized(struct cpu *cpu)
{
    return free_checked(cpu, argument(cpu, 0), (struct claim){FAMILY_MALLOC, argument(cpu, 1), 0});
}

static bool replace_free_aligned_sized(struct cpu *cpu)
{
    return free_checked(cpu, argument(cpu, 0),
                        (struct claim){FAMILY_MALLOC, argument(cpu, 2), argument(cpu, 1)});
}

static bool aligned_delete(const struct cpu *cpu, enum family family, size_t size, size_t alignment)
{
    check_operator_alignment(alignment);
    return free_checked(cpu, argument(cpu, 0), (struct claim){family, size, alignment});
}

/* --- Resizing. --- */

static bool reallocate_block(struct cpu *cpu, guest_addr old, size_t size)
{
    if (!old)
        return give_block(cpu, allocate_block(cpu, "realloc", size, FAMILY_MALLOC, false));
    return resize(cpu, old, (struct heap_request){.size = size});
}

static bool replace_realloc(struct cpu *cpu)
{
    return reallocate_block(cpu, argument(cpu, 0), argument(cpu, 1));
}

static bool replace_reallocarray(struct cpu *cpu)
{
    size_t size;
    if (__builtin_mul_overflow(argument(cpu, 1), argument(cpu, 2), &size))
        return fail(cpu, ENOMEM);
    return reallocate_block(cpu, argument(cpu, 0), size);
}

/* --- Questions. --- */

static bool replace_usable_size(struct cpu *cpu)
{
    guest_addr start = argument(cpu, 0);
    struct placed_block placed = live_block_at(start);
    if (!placed.block && intercept_is_foreign_block(cpu->rip, start))
        return false;
    return give(cpu, placed.block ? placed.block->size : 0);
}

static bool give_heap_figures(struct cpu *cpu, size_t field_bytes)
{
    enum { ARENA_FIELD = 0, USED_FIELD = 7, FREE_FIELD = 8, FIELD_COUNT = 10 };
    uint64_t fields[FIELD_COUNT] = {[USED_FIELD] = bytes_in_use()};
    fields[ARENA_FIELD] =
        MAX(arena_bytes_taken(ZONE_DENSE) + arena_bytes_taken(ZONE_SPARSE), fields[USED_FIELD]);
    fields[FREE_FIELD] = fields[ARENA_FIELD] - fields[USED_FIELD];
    guest_addr result = argument(cpu, 0);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        store(result + i * field_bytes, &fields[i], field_bytes);
    return give(cpu, result);
}

static bool replace_mallinfo(struct cpu *cpu)
{
    return give_heap_figures(cpu, sizeof(int));
}

static bool replace_mallinfo2(struct cpu *cpu)
{
    return give_heap_figures(cpu, sizeof(size_t));
}

/* --- The extensions of jemalloc, tcmalloc and mimalloc. --- */

static struct heap_request request_with_flags(size_t size, uint64_t flags)
{
    enum { ALIGNMENT_LOG = 0x3f, ZEROED = 0x40 };
    return (struct heap_request){.size = size,
                                 .alignment = flags & ALIGNMENT_LOG ? 1UL << (flags & ALIGNMENT_LOG) : 0,
                                 .zeroed = flags & ZEROED};
}

static bool replace_mallocx(struct cpu *cpu)
{
    return give(cpu, allocate_checked(cpu, "mallocx", request_with_flags(argument(cpu, 0), cpu->gpr[RSI])));
}

static bool replace_rallocx(struct cpu *cpu)
{
    return resize(cpu, argument(cpu, 0), request_with_flags(argument(cpu, 1), cpu->gpr[RDX]));
}

/* A block has just the size that was asked for. */
static bool replace_good_size(struct cpu *cpu)
{
    return give(cpu, argument(cpu, 0));
}

static bool replace_zalloc(struct cpu *cpu)
{
    return give_block(cpu, allocate_block(cpu, "zalloc", argument(cpu, 0), FAMILY_MALLOC, true));
}

static bool replace_malloc_aligned(struct cpu *cpu)
{
    size_t size = argument(cpu, 0), alignment = argument(cpu, 1);
    return is_power_of_two(alignment) &&
           give_block(cpu, allocate_aligned(cpu, "malloc_aligned", size, alignment));
}

static bool replace_realloc_aligned(struct cpu *cpu)
{
    guest_addr old = argument(cpu, 0);
    struct heap_request request = {.size = argument(cpu, 1), .alignment = argument(cpu, 2)};
    if (!is_power_of_two(request.alignment))
        return fail(cpu, EINVAL);
    return old ? resize(cpu, old, request) : give_block(cpu, allocate_checked(cpu, "realloc", request));
}

/* --- The table. --- */

#define DEFINE_OPERATORS(suffix, family)                                                                     \
    static bool new_##suffix(struct cpu *cpu)                                                                \
    {                                                                                                        \
        return plain_new(cpu, family);                                                                       \
    }                                                                                                        \
    static bool aligned_new_##suffix(struct cpu *cpu)                                                        \
    {                                                                                                        \
        return aligned_new(cpu, family, true);                                                               \
    }                                                                                                        \
    static bool aligned_nothrow_new_##suffix(struct cpu *cpu)                                                \
    {                                                                                                        \
        return aligned_new(cpu, family, false);                                                              \
    }                                                                                                        \
    static bool delete_##suffix(struct cpu *cpu)                                                             \
    {                                                                                                        \
        return free_block(cpu, argument(cpu, 0), family, NO_SIZE);                                           \
    }                                                                                                        \
    static bool sized_delete_##suffix(struct cpu *cpu)                                                       \
    {                                                                                                        \
        return free_block(cpu, argument(cpu, 0), family, argument(cpu, 1));                                  \
    }                                                                                                        \
    static bool aligned_delete_##suffix(struct cpu *cpu)                                                     \
    {                                                                                                        \
        return aligned_delete(cpu, family, NO_SIZE, argument(cpu, 1));                                       \
    }                                                                                                        \
    static bool sized_aligned_delete_##suffix(struct cpu *cpu)                                               \
    {                                                                                                        \
        return aligned_delete(cpu, family, argument(cpu, 1), argument(cpu, 2));                              \
    }

DEFINE_OPERATORS(object, FAMILY_NEW)
DEFINE_OPERATORS(array, FAMILY_NEW_ARRAY)

// clang-format off
#define OPERATOR_ROWS(new, delete, suffix, role)                                                             \
    {new "m", new_##suffix, role},                                                                           \
    {new "mRKSt9nothrow_t", new_##suffix, role},                                                             \
    {new "mSt11align_val_t", aligned_new_##suffix, role},                                                    \
    {new "mSt11align_val_tRKSt9nothrow_t", aligned_nothrow_new_##suffix, role},                              \
    {delete "Pv", delete_##suffix, role},                                                                    \
    {delete "PvRKSt9nothrow_t", delete_##suffix, role},                                                      \
    {delete "Pvm", sized_delete_##suffix, role},                                                             \
    {delete "PvSt11align_val_t", aligned_delete_##suffix, role},                                             \
    {delete "PvSt11align_val_tRKSt9nothrow_t", aligned_delete_##suffix, role},                               \
    {delete "PvmSt11align_val_t", sized_aligned_delete_##suffix, role}

const struct allocator_function FUNCTION_TABLE[] = {
    {"malloc", replace_malloc, ROLE_C},
    {"calloc", replace_calloc, ROLE_C},
    {"realloc", replace_realloc, ROLE_C},
    {"reallocarray", replace_reallocarray, ROLE_C},
    {"free", replace_free, ROLE_C},
    {"cfree", replace_free, ROLE_C},
    {"free_sized", replace_free_sized, ROLE_C},
    {"free_aligned_sized", replace_free_aligned_sized, ROLE_C},
    {"memalign", replace_memalign, ROLE_C},
    {"aligned_alloc", replace_aligned_alloc, ROLE_C},
    {"posix_memalign", replace_posix_memalign, ROLE_C},
    {"valloc", replace_valloc, ROLE_C},
    {"pvalloc", replace_pvalloc, ROLE_C},
    {"malloc_usable_size", replace_usable_size, ROLE_C},
    {"mallinfo", replace_mallinfo, ROLE_C},
    {"mallinfo2", replace_mallinfo2, ROLE_C},
    OPERATOR_ROWS("_Znw", "_Zdl", object, ROLE_OPERATOR),
    OPERATOR_ROWS("_Zna", "_Zda", array, ROLE_ARRAY_OPERATOR),
    {"mallocx", replace_mallocx, ROLE_EXTENSION},
    {"rallocx", replace_rallocx, ROLE_EXTENSION},
    {"xallocx", replace_usable_size, ROLE_EXTENSION},
    {"sallocx", replace_usable_size, ROLE_EXTENSION},
    {"dallocx", replace_free, ROLE_EXTENSION},
    {"sdallocx", replace_free, ROLE_EXTENSION},
    {"nallocx", replace_good_size, ROLE_EXTENSION},
    {"malloc_size", replace_usable_size, ROLE_EXTENSION},
    {"usable_size", replace_usable_size, ROLE_EXTENSION},
    {"good_size", replace_good_size, ROLE_EXTENSION},
    {"zalloc", replace_zalloc, ROLE_EXTENSION},
    {"malloc_aligned", replace_malloc_aligned, ROLE_EXTENSION},
    {"realloc_aligned", replace_realloc_aligned, ROLE_EXTENSION},
    {NULL, NULL, ROLE_C},
};
// clang-format on
