/* The exact checks behind the string replacements' quick ones. */
#include "tools/memcheck/strings/check.h"

#include "base/options.h"
#include "tools/memcheck/errors.h"

/* A wild length must meet its fault before much shadow has been read. */
enum { TRANSFER_STEP = 64 << 10 };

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
        if (uses[i] == POINTER)
            error_undefined_value(sizeof(guest_addr), origin);
        else
            error_undefined_condition(origin);
    }
}

/* The engine's own memory must stop the guest as unmapped memory does, and its shadow is unmapped. */
static void fault_outside_guest(guest_addr address)
{
    if (address >= GUEST_END) {
        (void)*(volatile const uint8_t *)guest_pointer(address);
        (void)*(volatile const uint8_t *)shadow_of(address);
    }
}

/* The undefined bits of a character that is read; an inaccessible one is reported, and counts as defined. */
static uint32_t read_character_bits(guest_addr address, size_t unit)
{
    fault_outside_guest(address);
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
    if (start >= GUEST_END)
        return offset;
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
    fault_outside_guest(bad);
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

static void touch_pages(const struct stream *stream, size_t offset, size_t limit)
{
    while (offset < limit) {
        uint8_t *byte = guest_pointer(stream->start + offset);
        if (stream->is_write)
            __asm__ volatile("orb $0, %0" : "+m"(*byte) : : "cc");
        else
            (void)*(volatile const uint8_t *)byte;
        offset += PAGE_BYTES - (uintptr_t)byte % PAGE_BYTES;
    }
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
            touch_pages(&source, offset, limit);
        touch_pages(&target, offset, limit);
    }
}
