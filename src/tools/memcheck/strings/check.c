/* The exact checks behind the string replacements' quick ones. */
#include "tools/memcheck/strings/check.h"

#include "base/options.h"
#include "tools/memcheck/errors.h"

/* A wild length must meet its fault before much shadow has been read. */
enum { TRANSFER_STEP = 64 << 10 };

__attribute__((target_clones("avx2", "default"))) static bool is_all_zero(const uint8_t *bytes, size_t length)
{
    typedef uint64_t quarter __attribute__((vector_size(INLINE_BYTES / 4), aligned(1)));
    const quarter *last = (const quarter *)(bytes + length - INLINE_BYTES);
    quarter bits = last[0] | last[1] | last[2] | last[3];
    for (const quarter *next = (const quarter *)bytes; next < last; next += 4)
        bits |= (next[0] | next[1]) | (next[2] | next[3]);
    return !(bits[0] | bits[1] | bits[2] | bits[3]);
}

bool is_long_range_clean(guest_addr start, size_t length)
{
    if (length > QUICK_BYTES)
        return shadow_first_nonzero(start, length) == length;
    return is_all_zero(shadow_of(start), length);
}

/* Through rbp or rsp, a non-canonical address would raise SIGBUS. */
static void touch(guest_addr address, bool is_write)
{
    if (is_write)
        __asm__ volatile("orb $0, (%0)" : : "a"(address) : "cc", "memory");
    else
        __asm__ volatile("cmpb $0, (%0)" : : "a"(address) : "cc", "memory");
}

/* Beyond GUEST_END, even the engine's own memory must stop the guest. */
static void fault_outside_guest(guest_addr address, bool is_write)
{
    const guest_addr kernel_start = -(1UL << 47), non_canonical = 1UL << 63;
    if (address < GUEST_END)
        return;
    /* A fault that comes with its address is reported when it is delivered. */
    if (address < kernel_start) {
        error_invalid_access(address, 1, is_write);
        address = non_canonical;
    }
    touch(address, is_write);
}

void report_arguments(enum argument_use rdi, enum argument_use rsi, enum argument_use rdx)
{
    static const enum gpr registers[] = {RDI, RSI, RDX};
    const enum argument_use uses[] = {rdi, rsi, rdx};

    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (uses[i] != LENGTH)
            continue;
        if (register_shadow.gpr[registers[i]])
            error_undefined_condition(register_shadow.gpr_origin[registers[i]]);
        if (vcpu.cpu.gpr[registers[i]] == 0)
            return;
    }
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (uses[i] == LENGTH || !(register_shadow.gpr[registers[i]] & used_bits(uses[i])))
            continue;
        origin_id origin = register_shadow.gpr_origin[registers[i]];
        if (is_pointer(uses[i]))
            error_undefined_value(sizeof(guest_addr), origin);
        else
            error_undefined_condition(origin);
    }
    for (size_t i = COUNT_OF(uses); i-- > 0;)
        if (is_pointer(uses[i]))
            fault_outside_guest(vcpu.cpu.gpr[registers[i]], uses[i] == DESTINATION);
}

/* The undefined bits of a character that is read; an inaccessible one is reported, and counts as defined. */
static uint32_t read_character_bits(guest_addr address, size_t unit)
{
    if (shadow_first_inaccessible(address, unit) < unit) {
        error_invalid_access(address, unit, false);
        return 0;
    }
    uint32_t bits = 0;
    shadow_load(address, unit, (uint8_t *)&bits);
    return bits;
}

static void report_undefined_character(guest_addr address)
{
    error_undefined_condition(options.track_origins ? *origin_of(address) : 0);
}

/* The offset of the first character from `offset` on whose shadow is not 0, or `length`. */
static size_t next_suspect(guest_addr start, size_t offset, size_t length, size_t unit)
{
    return offset + align_down(shadow_first_nonzero(start + offset, length - offset), unit);
}

void report_search(guest_addr start, size_t length, size_t unit, struct stops stops)
{
    for (size_t offset = 0; (offset = next_suspect(start, offset, length, unit)) < length; offset += unit) {
        uint32_t bits = read_character_bits(start + offset, unit);
        uint32_t value = character_at(start + offset, unit);
        if (bits && (stops.any || !((value ^ stops.first) & ~bits) || !((value ^ stops.second) & ~bits)))
            report_undefined_character(start + offset);
    }
}

void report_comparison(guest_addr left, guest_addr right, size_t length, size_t unit)
{
    for (size_t offset = 0; offset < length; offset += unit) {
        uint32_t left_bits = read_character_bits(left + offset, unit);
        uint32_t bits = left_bits | read_character_bits(right + offset, unit);
        uint32_t difference = character_at(left + offset, unit) ^ character_at(right + offset, unit);
        if (bits && !(difference & ~bits))
            report_undefined_character((left_bits ? left : right) + offset);
    }
}

/* One side of a transfer, and how far it has been checked. */
struct stream {
    guest_addr start;
    size_t length, checked;
    access_sizes sizes;
    bool is_write;
};

/* Advances to the next inaccessible byte below `limit`, or to `limit`. */
static void skip_accessible(struct stream *stream, size_t limit)
{
    if (stream->checked < limit)
        stream->checked +=
            shadow_first_inaccessible(stream->start + stream->checked, limit - stream->checked);
}

static void report_next_access(struct stream *stream)
{
    guest_addr bad = stream->start + stream->checked;
    fault_outside_guest(bad, stream->is_write);
    size_t smallest = stream->sizes & -stream->sizes, size = sizeof(uint64_t);
    for (; size > smallest; size /= 2) {
        guest_addr word = align_down(bad, size);
        if ((stream->sizes & size) && word >= stream->start && word + size - stream->start <= stream->length)
            break;
    }
    size_t offset =
        size > smallest ? align_down(bad, size) - stream->start : align_down(stream->checked, size);
    error_invalid_access(stream->start + offset, size, stream->is_write);
    stream->checked = offset + size;
}

void touch_pages(guest_addr start, size_t length, bool is_write)
{
    for (guest_addr at = start; at - start < length; at = align_down(at, PAGE_BYTES) + PAGE_BYTES)
        touch(at, is_write);
}

void report_transfer(guest_addr to, guest_addr from, size_t length, access_sizes write_sizes,
                     access_sizes read_sizes)
{
    struct stream source = {from, length, read_sizes ? 0 : length, read_sizes, false};
    struct stream target = {to, length, 0, write_sizes, true};

    for (size_t offset = 0, limit; offset < length; offset = limit) {
        limit = offset + MIN(length - offset, TRANSFER_STEP);
        skip_accessible(&source, limit);
        skip_accessible(&target, limit);
        for (;;) {
            struct stream *first = source.checked <= target.checked ? &source : &target;
            if (first->checked >= limit)
                break;
            report_next_access(first);
            skip_accessible(first, limit);
        }
        if (read_sizes)
            touch_pages(from + offset, limit - offset, false);
        touch_pages(to + offset, limit - offset, true);
    }
}
