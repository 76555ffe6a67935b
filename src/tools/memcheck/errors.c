#include "tools/memcheck/errors.h"

#include <stdlib.h>

#include "base/lock.h"
#include "linux/mappings.h"
#include "report/report.h"
#include "tools/memcheck/describe.h"
#include "translate/translate.h"

#define KIND(variable, name, suppression)                                                                    \
    static const struct error_kind variable = {name, "Memcheck:" suppression, false}

KIND(invalid_read, "InvalidRead", "Addr");
KIND(invalid_write, "InvalidWrite", "Addr");
KIND(invalid_jump, "InvalidJump", "Jump");
KIND(undefined_condition, "UninitCondition", "Cond");
KIND(undefined_value, "UninitValue", "Value");
KIND(syscall_parameter, "SyscallParam", "Param");
KIND(overlap, "Overlap", "Overlap");
KIND(invalid_free, "InvalidFree", "Free");
KIND(mismatched_free, "MismatchedFree", "Free");
KIND(mismatched_size, "MismatchedAllocateDeallocateSize", "SizeMismatch");
KIND(mismatched_alignment, "MismatchedAllocateDeallocateAlignment", "AlignMismatch");
KIND(realloc_size_zero, "ReallocSizeZero", "ReallocZero");
KIND(fishy_value, "FishyValue", "FishyValue");
KIND(invalid_alignment, "InvalidAlignment", "BadAlign");
KIND(size_not_multiple, "InvalidSizeAndAlignment", "BadSize");
KIND(zero_size, "InvalidSize", "UnsafeZeroSize");
KIND(client_check, "ClientCheck", "User");
KIND(invalid_pool, "InvalidMemPool", "Mempool");

static _Atomic bool saw_undefined;

static struct error *begin(struct error_key key)
{
    key.stack = trace_here(vcpu.cpu.rip);
    return error_begin(&key);
}

/* An error that is a headline and, unless `address` is NULL, the description of that address. */
static PRINTF_LIKE(3) void report(struct error_key key, const guest_addr *address, const char *format, ...)
{
    struct error *error = begin(key);
    if (!error)
        return;
    struct text headline = {0};
    TEXT_FORMAT_REST(&headline, format);
    error_headline(error, "%s", headline.chars);
    text_free(&headline);
    if (address)
        describe_address(error, *address);
    error_end(error);
}

/* --- Undefined values. --- */

static struct error *begin_undefined(struct error_key key)
{
    return options.undef_value_errors ? begin(key) : NULL;
}

const char *origin_source(origin_id origin)
{
    static const char *const sources[] = {[ORIGIN_HEAP] = "a heap allocation",
                                          [ORIGIN_STACK] = "a stack allocation",
                                          [ORIGIN_CLIENT] = "a client request"};
    return options.track_origins && origin >> 2 ? sources[origin & 3] : NULL;
}

static void end_undefined(struct error *error, origin_id origin)
{
    saw_undefined = true;
    if (origin_source(origin)) {
        error_note(error, "Uninitialised value was created by %s", origin_source(origin));
        error_stack(error, origin >> 2);
    }
    error_end(error);
}

bool errors_saw_undefined(void)
{
    return saw_undefined;
}

void error_undefined_condition(origin_id origin)
{
    struct error *error = begin_undefined((struct error_key){.kind = &undefined_condition});
    if (!error)
        return;
    error_headline(error, "Conditional jump or move depends on uninitialised value(s)");
    end_undefined(error, origin);
}

void error_undefined_value(size_t size, origin_id origin)
{
    struct error *error = begin_undefined((struct error_key){.kind = &undefined_value, .size = size});
    if (!error)
        return;
    error_headline(error, "Use of uninitialised value of size %zu", size);
    end_undefined(error, origin);
}

void error_syscall_value(const char *parameter, origin_id origin)
{
    struct error *error = begin_undefined((struct error_key){.kind = &syscall_parameter, .extra = parameter});
    if (!error)
        return;
    error_headline(error, "Syscall param %s contains uninitialised byte(s)", parameter);
    end_undefined(error, origin);
}

void error_syscall_memory(const char *parameter, guest_addr first_bad, bool inaccessible, origin_id origin)
{
    struct error_key key = {.kind = &syscall_parameter, .extra = parameter, .detail = 1 + inaccessible};
    if (inaccessible) {
        report(key, &first_bad, "Syscall param %s points to unaddressable byte(s)", parameter);
        return;
    }
    struct error *error = begin_undefined(key);
    if (!error)
        return;
    error_headline(error, "Syscall param %s points to uninitialised byte(s)", parameter);
    describe_address(error, first_bad);
    end_undefined(error, origin);
}

void error_client_check(guest_addr first_bad, bool inaccessible, origin_id origin)
{
    struct error_key key = {.kind = &client_check, .detail = inaccessible};
    if (inaccessible) {
        report(key, &first_bad, "Unaddressable byte(s) found during client check request");
        return;
    }
    struct error *error = begin_undefined(key);
    if (!error)
        return;
    error_headline(error, "Uninitialised byte(s) found during client check request");
    describe_address(error, first_bad);
    end_undefined(error, origin);
}

/* --- Invalid accesses. --- */

struct ignored_range {
    guest_addr start, end;
    bool ignored;
};

/* What the guest has asked for. Later entries override earlier ones, and these override the option. */
static ARRAY(struct ignored_range) requested_ranges;
DEFINE_LOCK(ranges_lock, RANK_LEAF)

void errors_ignore_range(guest_addr start, size_t length, bool ignored)
{
    struct ignored_range range = {start, start + MIN(length, ~start), ignored};
    lock_take(&ranges_lock);
    size_t kept = 0;
    for (size_t i = 0; i < requested_ranges.count; i++)
        if (requested_ranges.items[i].start < range.start || requested_ranges.items[i].end > range.end)
            requested_ranges.items[kept++] = requested_ranges.items[i];
    requested_ranges.count = kept;
    if (ignored || kept || options.ignore_ranges.count)
        ARRAY_PUSH(&requested_ranges, range);
    lock_release(&ranges_lock);
}

static bool is_within(struct option_range range, uint64_t value)
{
    return value >= range.first && value <= range.last;
}

static bool is_ignored(guest_addr address)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    if (address < sp && is_within(options.ignore_range_below_sp, sp - address))
        return true;
    bool ignored = false;
    for (size_t i = 0; i < options.ignore_ranges.count; i++)
        ignored |= is_within(options.ignore_ranges.items[i], address);
    lock_take(&ranges_lock);
    for (size_t i = 0; i < requested_ranges.count; i++)
        if (address >= requested_ranges.items[i].start && address < requested_ranges.items[i].end)
            ignored = requested_ranges.items[i].ignored;
    lock_release(&ranges_lock);
    return ignored;
}

static PER_THREAD struct {
    guest_addr pc, address;
} last_access;

static void report_access(guest_addr address, size_t size, bool is_write)
{
    if (!is_ignored(address))
        report((struct error_key){.kind = is_write ? &invalid_write : &invalid_read, .size = size}, &address,
               "Invalid %s of size %zu", is_write ? "write" : "read", size);
}

void error_invalid_access(guest_addr address, size_t size, bool is_write)
{
    enum { WORD = 8 };
    last_access.pc = vcpu.cpu.rip;
    last_access.address = address;
    if (!is_write || size <= WORD || size % WORD) {
        report_access(address, size, is_write);
        return;
    }
    /* A vector store is reported word by word: suppression files rely on it. */
    bool is_unmapped = shadow_first_inaccessible(address, size) == size;
    for (size_t at = 0; at < size; at += WORD) {
        if (is_unmapped ? mapped_length(address + at, WORD, PROT_WRITE) < WORD
                        : shadow_first_inaccessible(address + at, WORD) < WORD) {
            report_access(address + at, WORD, true);
            if (is_unmapped)
                return;
        }
    }
}

void error_faulting_access(guest_addr address, size_t size, bool is_write)
{
    if (last_access.pc != vcpu.cpu.rip || last_access.address != address)
        error_invalid_access(address, size, is_write);
    last_access.pc = 0;
}

void error_invalid_jump(guest_addr target)
{
    report((struct error_key){.kind = &invalid_jump}, &target,
           "Jump to the invalid address stated on the next line");
}

void error_overlap(const char *function, guest_addr to, guest_addr from, size_t length)
{
    struct error_key key = {.kind = &overlap};
    if (length)
        report(key, NULL, "Source and destination overlap in %s(0x%lx, 0x%lx, %zu)", function, to, from,
               length);
    else
        report(key, NULL, "Source and destination overlap in %s(0x%lx, 0x%lx)", function, to, from);
}

/* --- Allocators. --- */

void error_invalid_free(guest_addr address)
{
    report((struct error_key){.kind = &invalid_free}, &address,
           "Invalid free() / delete / delete[] / realloc()");
}

void error_mismatched_free(guest_addr address)
{
    if (options.show_mismatched_frees)
        report((struct error_key){.kind = &mismatched_free}, &address,
               "Mismatched free() / delete / delete []");
}

static const char *operator_pair(bool is_array)
{
    return is_array ? "new[]/delete[]" : "new/delete";
}

void error_mismatched_size(guest_addr address, size_t size, bool is_array)
{
    report((struct error_key){.kind = &mismatched_size}, &address, "Mismatched %s size value: %zu",
           operator_pair(is_array), size);
}

void error_mismatched_alignment(guest_addr address, size_t allocated, size_t freed, bool is_array)
{
    char *given = freed ? format_string("%zu", freed) : copy_string("default-aligned");
    report((struct error_key){.kind = &mismatched_alignment}, &address,
           "Mismatched %s alignment alloc value: %zu dealloc value: %s", operator_pair(is_array), allocated,
           given);
    free(given);
}

void error_realloc_size_zero(guest_addr address)
{
    if (options.show_realloc_size_zero)
        report((struct error_key){.kind = &realloc_size_zero}, &address, "realloc() with size 0");
}

void error_fishy_value(const char *function, const char *argument, int64_t value)
{
    char *extra = format_string("%s(%s)", function, argument);
    report((struct error_key){.kind = &fishy_value, .extra = extra}, NULL,
           "Argument '%s' of function %s has a fishy (possibly negative) value: %ld", argument, function,
           value);
    free(extra);
}

void error_invalid_alignment(size_t alignment, const char *rule)
{
    report((struct error_key){.kind = &invalid_alignment, .detail = alignment}, NULL,
           "Invalid alignment value: %zu (%s)", alignment, rule);
}

void error_size_not_multiple(size_t size, size_t alignment)
{
    report((struct error_key){.kind = &size_not_multiple}, NULL,
           "Invalid size value: %zu alignment value: %zu (size should be a multiple of alignment)", size,
           alignment);
}

void error_zero_size(void)
{
    report((struct error_key){.kind = &zero_size}, NULL,
           "Unsafe allocation with size of zero is implementation-defined");
}

void error_invalid_pool(guest_addr pool)
{
    report((struct error_key){.kind = &invalid_pool}, &pool, "Illegal memory pool address");
}
