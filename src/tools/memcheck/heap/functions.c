/* The malloc and operator new families on the checking allocator. They check their arguments and report
 * misuse. */
#include <string.h>

#include "runtimes/runtime.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/heap/custom.h"
#include "tools/memcheck/heap/heap.h"
#include "tools/memcheck/x86/registers.h"

#define MISUSE(report) report
#define FUNCTION_TABLE checking_functions
#include "tools/heap/family.h"

/* --- Arguments and results. --- */

static __attribute__((noinline)) void report_argument(enum gpr reg)
{
    error_undefined_condition(register_shadow.gpr_origin[reg]);
    register_shadow.gpr[reg] = 0;
}

ALWAYS_INLINE uint64_t argument(const struct cpu *cpu, int index)
{
    enum gpr reg = (enum gpr[]){RDI, RSI, RDX, RCX}[index];
    if (UNLIKELY(register_shadow.gpr[reg]))
        report_argument(reg);
    return cpu->gpr[reg];
}

ALWAYS_INLINE bool give(struct cpu *cpu, uint64_t result)
{
    cpu->gpr[RAX] = result;
    register_shadow.gpr[RAX] = 0;
    return true;
}

static void store(guest_addr to, const void *value, size_t size)
{
    if (shadow_first_inaccessible(to, size) < size)
        error_invalid_access(to, MIN(size, sizeof(uint64_t)), true);
    memcpy(guest_pointer(to), value, size);
    shadow_define_accessible(to, size);
}

/* --- Allocating. --- */

static guest_addr take_block(const struct heap_request *request)
{
    return heap_allocate(request);
}

ALWAYS_INLINE guest_addr allocate_block(const struct cpu *cpu, const char *function, size_t size,
                                        enum family family, bool zeroed)
{
    if (family == FAMILY_MALLOC && UNLIKELY(next_block_is_small_object)) {
        next_block_is_small_object = false;
        if (size < heap_settings.tight_sizes_end)
            return heap_allocate_quickly(size, family, zeroed, trace_here(cpu->rip), true);
    }
    if (LIKELY(size < heap_settings.quick_sizes_end))
        return heap_allocate_quickly(size, family, zeroed, trace_here(cpu->rip), false);
    return allocate_checked(cpu, function, (struct heap_request){size, .family = family, .zeroed = zeroed});
}

static size_t bytes_in_use(void)
{
    struct heap_totals totals = heap_totals();
    return totals.bytes_allocated - totals.bytes_freed;
}

/* --- Freeing. --- */

static struct placed_block live_block_at(guest_addr start)
{
    struct placed_block placed = heap_live_block_around(start);
    return placed.start == start ? placed : (struct placed_block){0};
}

static bool is_merged(enum family family)
{
    static const enum allocator_role roles[] = {
        [FAMILY_MALLOC] = ROLE_C, [FAMILY_NEW] = ROLE_OPERATOR, [FAMILY_NEW_ARRAY] = ROLE_ARRAY_OPERATOR};
    return allocator_merged_roles >> roles[family] & 1;
}

static guest_addr entry_that_made(const struct block *block)
{
    size_t count = 0;
    const code_ref *frames = block->allocated_at ? trace_frames(block->allocated_at, &count) : NULL;
    return count ? code_ref_address(frames[0]) : 0;
}

static bool families_differ(const struct cpu *cpu, const struct block *block, enum family claimed)
{
    if (block->family == claimed || !is_merged(block->family) || !is_merged(claimed))
        return block->family != claimed;
    if (allocator_merged_roles == ~0U)
        return false;
    /* An address that several families share counts as free's, and as no operator's. */
    return block->family == FAMILY_MALLOC ||
           ((claimed == FAMILY_MALLOC || intercept_is_separate_operator(cpu->rip)) &&
            intercept_is_separate_operator(entry_that_made(block)));
}

static void check_claim(const struct cpu *cpu, struct placed_block placed, struct claim claim)
{
    const struct block *block = placed.block;
    bool is_array = claim.family == FAMILY_NEW_ARRAY;
    if (claim.size != NO_SIZE && claim.size != block->size)
        error_mismatched_size(placed.start, claim.size, is_array);
    if (block->family != claim.family && !families_differ(cpu, block, claim.family))
        return;
    bool states_alignment = claim.family == FAMILY_MALLOC ? claim.alignment : block->family != FAMILY_MALLOC;
    if (states_alignment && !allocator_merged_roles && claim.alignment != block_alignment(block))
        error_mismatched_alignment(placed.start, block_alignment(block), claim.alignment, is_array);
    if (block->family != claim.family)
        error_mismatched_free(placed.start);
}

/* False if the guest's own code has to do it. */
static bool free_checked(const struct cpu *cpu, guest_addr start, struct claim claim)
{
    if (!start)
        return true;
    if (options.trace_malloc)
        log_detail("free(0x%lX)", start);
    struct placed_block placed = live_block_at(start);
    if (placed.block) {
        check_claim(cpu, placed, claim);
        heap_free(placed, trace_here(cpu->rip));
        return true;
    }
    if (intercept_is_foreign_block(cpu->rip, start))
        return false;
    heap_thread.totals.frees++;
    if (!custom_free_mismatched(start))
        error_invalid_free(start);
    return true;
}

ALWAYS_INLINE bool free_block(const struct cpu *cpu, guest_addr start, enum family family, size_t size)
{
    struct block *block = heap_quick_block(start, family);
    if (UNLIKELY(!block || (size != NO_SIZE && size != block->size)))
        return !start || free_checked(cpu, start, (struct claim){family, size, 0});
    heap_free_quickly((struct placed_block){start, block}, trace_here(cpu->rip));
    return true;
}

/* --- Resizing. The block always moves, so that a stale pointer to it is caught. --- */

static bool resize(struct cpu *cpu, guest_addr old, struct heap_request request)
{
    if (is_fishy("realloc", "size", request.size))
        return fail(cpu, ENOMEM);
    struct placed_block placed = live_block_at(old);
    if (UNLIKELY(!placed.block)) {
        if (intercept_is_foreign_block(cpu->rip, old))
            return false;
        heap_thread.totals.allocations++;
        heap_thread.totals.frees++;
        heap_thread.totals.bytes_allocated += request.size;
        heap_thread.totals.bytes_freed += request.size;
        error_invalid_free(old);
        return fail(cpu, ENOMEM);
    }
    if (UNLIKELY(!request.size))
        error_realloc_size_zero(old);
    if (UNLIKELY(placed.block->family != FAMILY_MALLOC))
        check_claim(cpu, placed, (struct claim){FAMILY_MALLOC, NO_SIZE, 0});
    request.stack = trace_here(cpu->rip);
    guest_addr start = 0;
    if (request.size || !intercept_zero_realloc_frees()) {
        start = request.size < heap_settings.quick_sizes_end && !request.alignment
                    ? heap_allocate_quickly(request.size, FAMILY_MALLOC, request.zeroed, request.stack, false)
                    : heap_allocate(&request);
        if (!start)
            return fail(cpu, ENOMEM);
        heap_copy(start, old, MIN(request.size, (size_t)placed.block->size));
    }
    if (heap_quick_block(old, FAMILY_MALLOC))
        heap_free_quickly(placed, request.stack);
    else
        heap_free(placed, request.stack);
    if (options.trace_malloc)
        log_detail("realloc(0x%lX,%zu) = 0x%lX", old, request.size, start);
    return give(cpu, start);
}
