#include "tools/memcheck/requests.h"

#include <string.h>

#include "linux/mappings.h"
#include "linux/threads.h"
#include "tools/heap/requests.h"
#include "tools/memcheck/describe.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/heap/custom.h"
#include "tools/memcheck/leaks/leaks.h"
#include "tools/memcheck/x86/registers.h"

enum request {
    MAKE_MEM_NOACCESS = 'M' << 24 | 'C' << 16,
    MAKE_MEM_UNDEFINED,
    MAKE_MEM_DEFINED,
    DISCARD,
    CHECK_MEM_IS_ADDRESSABLE,
    CHECK_MEM_IS_DEFINED,
    DO_LEAK_CHECK,
    COUNT_LEAKS,
    GET_VBITS,
    SET_VBITS,
    CREATE_BLOCK,
    MAKE_MEM_DEFINED_IF_ADDRESSABLE,
    COUNT_LEAK_BLOCKS,
    ENABLE_ADDR_ERROR_REPORTING_IN_RANGE,
    DISABLE_ADDR_ERROR_REPORTING_IN_RANGE,
};

enum { LINE_BYTES = 64, VBITS_DONE = 1, VBITS_INACCESSIBLE = 3 };

size_t accessible_length(guest_addr start, size_t length)
{
    return shadow_first_inaccessible(start, mapped_length(start, length, PROT_READ));
}

size_t defined_length(guest_addr start, size_t length)
{
    size_t at = 0;
    for (uint8_t bits; (at += shadow_first_nonzero(start + at, length - at)) < length; at++)
        if (!shadow_load(start + at, 1, &bits))
            break;
    return at;
}

/* Reports the first undefined byte, if asked to, and the first inaccessible one. Returns the lower, or 0. */
static guest_addr check_range(guest_addr start, size_t length, bool must_be_defined)
{
    size_t accessible = accessible_length(start, length);
    size_t defined =
        must_be_defined && options.undef_value_errors ? defined_length(start, accessible) : accessible;
    if (defined < accessible)
        error_client_check(start + defined, false, options.track_origins ? *origin_of(start + defined) : 0);
    if (accessible < length)
        error_client_check(start + accessible, true, 0);
    return defined < length ? start + defined : 0;
}

static uint64_t transfer_bits(guest_addr start, guest_addr bits, size_t length, bool sets)
{
    if (accessible_length(start, length) < length || accessible_length(bits, length) < length)
        return VBITS_INACCESSIBLE;
    origin_id origin = sets ? make_origin(trace_here(vcpu.cpu.rip), ORIGIN_CLIENT) : 0;
    for (size_t at = 0; at < length; at += LINE_BYTES) {
        uint8_t line[LINE_BYTES];
        size_t count = MIN(length - at, LINE_BYTES);
        if (!sets)
            shadow_load(start + at, count, line);
        if (!(sets ? guest_read(line, bits + at, count) : guest_write(bits + at, line, count)))
            return VBITS_INACCESSIBLE;
        if (sets)
            shadow_store(start + at, count, line, origin);
    }
    if (!sets)
        shadow_define_accessible(bits, length);
    return VBITS_DONE;
}

static uint64_t name_range(guest_addr start, size_t length, guest_addr name)
{
    char text[512] = "";
    if (!start || !length)
        return UINT64_MAX;
    guest_read_string(text, name, sizeof text);
    text[sizeof text - 1] = 0;
    return describe_name_range(start, length, text, trace_here(vcpu.cpu.rip));
}

static void check_leaks(bool is_quick, uint64_t mode)
{
    threads_stop();
    leaks_check(is_quick ? LEAK_CHECK_SUMMARY : LEAK_CHECK_FULL, mode < LEAK_DELTA_COUNT ? mode : LEAKS_ALL);
    threads_resume();
}

static void count_leaks(const uint64_t results[4], bool counts_blocks)
{
    struct leak_totals totals = leaks_last_totals();
    const struct amount *kinds = totals.kinds;
    struct amount lost = {kinds[LEAK_DEFINITE].bytes + kinds[LEAK_INDIRECT].bytes,
                          kinds[LEAK_DEFINITE].blocks + kinds[LEAK_INDIRECT].blocks};
    const struct amount amounts[] = {lost, kinds[LEAK_POSSIBLE], kinds[LEAK_REACHABLE], totals.suppressed};
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        guest_write(results[i], counts_blocks ? &amounts[i].blocks : &amounts[i].bytes, sizeof(uint64_t));
}

static bool allocator_request(uint64_t request, const uint64_t *arguments)
{
    switch (request) {
    case MALLOCLIKE_BLOCK:
        custom_allocate(arguments[0], arguments[1], (uint32_t)arguments[2], (uint8_t)arguments[3]);
        return true;
    case RESIZEINPLACE_BLOCK:
        custom_resize(arguments[0], arguments[1], arguments[2], (uint32_t)arguments[3]);
        return true;
    case FREELIKE_BLOCK:
        custom_free(arguments[0], (uint32_t)arguments[1]);
        return true;
    case CREATE_MEMPOOL:
        pool_create(arguments[0], (uint32_t)arguments[1], (uint8_t)arguments[2], arguments[3]);
        return true;
    case DESTROY_MEMPOOL:
        pool_destroy(arguments[0]);
        return true;
    case MEMPOOL_ALLOC:
        pool_allocate(arguments[0], arguments[1], arguments[2]);
        return true;
    case MEMPOOL_FREE:
        pool_free(arguments[0], arguments[1]);
        return true;
    case MEMPOOL_TRIM:
        pool_trim(arguments[0], arguments[1], arguments[2]);
        return true;
    case MOVE_MEMPOOL:
        pool_move(arguments[0], arguments[1]);
        return true;
    case MEMPOOL_CHANGE:
        pool_change(arguments[0], arguments[1], arguments[2], arguments[3]);
        return true;
    default:
        return false;
    }
}

static bool painting_request(uint64_t request, guest_addr start, size_t length)
{
    switch (request) {
    case MAKE_MEM_NOACCESS:
        shadow_set_no_access(start, length);
        return true;
    case MAKE_MEM_UNDEFINED:
        if (options.undef_value_errors)
            shadow_set_undefined(start, length,
                                 options.track_origins ? make_origin(trace_here(vcpu.cpu.rip), ORIGIN_CLIENT)
                                                       : 0);
        else
            shadow_set_defined(start, length);
        return true;
    case MAKE_MEM_DEFINED:
        shadow_set_defined(start, length);
        return true;
    case MAKE_MEM_DEFINED_IF_ADDRESSABLE:
        shadow_define_accessible(start, length);
        return true;
    default:
        return false;
    }
}

bool memcheck_client_request(const uint64_t words[6], uint64_t *answer)
{
    uint64_t request = words[0];
    const uint64_t *arguments = words + 1;
    register_shadow.gpr[RDX] = 0; /* where the answer goes */
    if (painting_request(request, arguments[0], arguments[1])) {
        *answer = UINT64_MAX;
        return true;
    }
    if (allocator_request(request, arguments)) {
        *answer = 0;
        return true;
    }
    switch (request) {
    case MEMPOOL_EXISTS:
        *answer = pool_exists(arguments[0]);
        return true;
    case CHECK_MEM_IS_ADDRESSABLE:
    case CHECK_MEM_IS_DEFINED:
        *answer = check_range(arguments[0], arguments[1], request == CHECK_MEM_IS_DEFINED);
        return true;
    case GET_VBITS:
    case SET_VBITS:
        *answer = transfer_bits(arguments[0], arguments[1], arguments[2], request == SET_VBITS);
        return true;
    case CREATE_BLOCK:
        *answer = name_range(arguments[0], arguments[1], arguments[2]);
        return true;
    case DISCARD:
        *answer = !describe_forget_range(arguments[1]);
        return true;
    case DO_LEAK_CHECK:
        check_leaks(arguments[0] == 1, arguments[1]);
        *answer = 0;
        return true;
    case COUNT_LEAKS:
    case COUNT_LEAK_BLOCKS:
        count_leaks(arguments, request == COUNT_LEAK_BLOCKS);
        *answer = 0;
        return true;
    case ENABLE_ADDR_ERROR_REPORTING_IN_RANGE:
    case DISABLE_ADDR_ERROR_REPORTING_IN_RANGE:
        errors_ignore_range(arguments[0], arguments[1], request == DISABLE_ADDR_ERROR_REPORTING_IN_RANGE);
        *answer = 1;
        return true;
    default:
        return false;
    }
}
