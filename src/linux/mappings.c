/* The map of the guest's address space, and the choice of addresses in it. */
#include "linux/mappings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/log.h"
#include "linux/ranges.h"
#include "linux/raw.h"
#include "linux/rlimits.h"
#include "linux/space.h"
#include "linux/threads.h"

#define LOWEST_PLACED (1UL << 20)
#define HIGHEST_PLACED (MAIN_STACK_END - MAIN_STACK_ROOM - (1UL << 30))
/* Objects leave this much to a program at a fixed address and to its break. */
#define LOW_OBJECTS_START (128UL << 20)

enum { ANY_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC, INT3 = 0xcc };

DEFINE_LOCK(map_lock, RANK_MAPPINGS)
static struct ranges map;

bool mapping_next(guest_addr address, struct mapping *found)
{
    lock_take(&map_lock);
    const struct mapping *next = ranges_next(&map, address);
    if (next)
        *found = *next;
    lock_release(&map_lock);
    return next;
}

bool mapping_at(guest_addr address, struct mapping *found)
{
    return mapping_next(address, found) && found->start <= address;
}

static size_t length_allowing(guest_addr start, size_t length, int protection)
{
    guest_addr reached = start;
    while (reached - start < length) {
        const struct mapping *next = ranges_next(&map, reached);
        if (!next || next->start > reached)
            break;
        int allowed = next->protection ? next->protection | PROT_READ : PROT_NONE;
        if (protection & ~allowed)
            break;
        reached = next->end;
    }
    return MIN(reached - start, length);
}

size_t mapped_length(guest_addr start, size_t length, int protection)
{
    lock_take(&map_lock);
    size_t result = length_allowing(start, length, protection);
    lock_release(&map_lock);
    return result;
}

enum code_kind space_code_at(guest_addr pc, guest_addr *start, guest_addr *end)
{
    struct mapping mapping;
    if (!mapping_at(pc, &mapping)) {
        *start = align_down(pc, PAGE_BYTES);
        *end = *start + PAGE_BYTES;
        return CODE_NONE;
    }
    *start = mapping.start;
    *end = mapping.end;
    if (!(mapping.protection & PROT_EXEC))
        return CODE_FORBIDDEN;
    return mapping.shared || (mapping.protection & PROT_WRITE) ? CODE_CHANGEABLE : CODE_STABLE;
}

bool mappings_within_limits(size_t more_bytes)
{
    return limits_allow(map.total_bytes + more_bytes, map.data_bytes + more_bytes);
}

void space_enter(struct mapping mapping)
{
    lock_take(&map_lock);
    ranges_put(&map, mapping);
    lock_release(&map_lock);
}

void space_remove(guest_addr start, size_t length)
{
    lock_take(&map_lock);
    ranges_remove(&map, start, start + length);
    lock_release(&map_lock);
}

static bool is_free(guest_addr start, size_t length)
{
    const struct mapping *next = ranges_next(&map, start);
    return start <= ARENA_START && length <= ARENA_START - start && (!next || next->start >= start + length);
}

static guest_addr highest_fit(const struct map_request *request, guest_addr floor, guest_addr ceiling)
{
    size_t alignment = MAX(request->alignment, PAGE_BYTES);
    guest_addr end = ranges_find_gap(&map, floor, ceiling, request->length + alignment - PAGE_BYTES);
    return end ? align_down(end - request->length, alignment) : 0;
}

static long choose_start(const struct map_request *request)
{
    guest_addr hint = request->hint;
    size_t length = request->length;
    if (!within_guest(0, length))
        return -ENOMEM;
    if (request->placement == PLACE_EXACT || request->placement == PLACE_IF_FREE) {
        if (!within_guest(hint, length))
            return -ENOMEM;
        return request->placement == PLACE_EXACT || is_free(hint, length) ? (long)hint : -EEXIST;
    }
    guest_addr ceiling = request->placement == PLACE_32_BIT ? 2 * LOW_OBJECTS_END : HIGHEST_PLACED;
    hint = align_up(align_down(hint, PAGE_BYTES), MAX(request->alignment, PAGE_BYTES));
    if (hint >= LOWEST_PLACED / 16 && is_free(hint, length) && hint + length <= ceiling)
        return (long)hint;
    guest_addr start = 0;
    if (request->placement == PLACE_LOW)
        start = highest_fit(request, LOW_OBJECTS_START, LOW_OBJECTS_END);
    if (!start)
        start = highest_fit(request, request->placement == PLACE_32_BIT ? LOW_OBJECTS_END : LOWEST_PLACED,
                            ceiling);
    return start ? (long)start : -ENOMEM;
}

static bool exceeds_limits(const struct map_request *request)
{
    const struct mapping *wanted = &request->attributes;
    if (request->placement == PLACE_EXACT || wanted->kind == MAPPING_MAIN_STACK ||
        wanted->kind == MAPPING_STUBS)
        return false;
    bool is_data = (wanted->protection & PROT_WRITE) && !wanted->shared;
    return !limits_allow(map.total_bytes + request->length, is_data ? map.data_bytes + request->length : 0);
}

long space_map(const struct map_request *request)
{
    lock_take(&map_lock);
    long start = exceeds_limits(request) ? -ENOMEM : choose_start(request);
    if (start >= 0)
        start = request->map(request, start);
    if (start >= 0) {
        struct mapping mapping = request->attributes;
        mapping.start = start;
        mapping.end = start + request->length;
        mapping.protection &= ANY_ACCESS;
        ranges_put(&map, mapping);
    }
    lock_release(&map_lock);
    return start;
}

long space_steer_kernel(const struct map_request *request)
{
    struct filler {
        guest_addr start;
        size_t length;
    };
    ARRAY(struct filler) fillers = {0};
    threads_stop();
    lock_take(&map_lock);
    /* The kernel may align a large mapping. */
    guest_addr ceiling = ranges_find_gap(&map, LOWEST_PLACED, HIGHEST_PLACED, request->length + (4UL << 20));
    lock_release(&map_lock);
    /* The kernel takes the highest hole that fits, so fill every hole above the ceiling. */
    for (size_t length = 2 * GUEST_END; ceiling && length >= PAGE_BYTES;) {
        long start = KERNEL(SYS_mmap, 0, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
        if (start >= 0 && (guest_addr)start >= ceiling) {
            ARRAY_PUSH(&fillers, (struct filler){start, length});
            continue;
        }
        if (start >= 0)
            KERNEL(SYS_munmap, start, length);
        length /= 2;
    }
    long result = ceiling ? request->map(request, 0) : -ENOMEM;
    for (size_t i = 0; i < fillers.count; i++)
        KERNEL(SYS_munmap, fillers.items[i].start, fillers.items[i].length);
    free(fillers.items);
    threads_resume();
    return result;
}

long space_unmap(guest_addr start, size_t length)
{
    lock_take(&map_lock);
    long result = KERNEL(SYS_munmap, start, length);
    if (result == 0)
        ranges_remove(&map, start, start + length);
    lock_release(&map_lock);
    return result;
}

long space_protect(guest_addr start, size_t length, int protection, int key)
{
    lock_take(&map_lock);
    long result =
        KERNEL(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, start, length, real_protection(protection), key);
    /* The kernel works its way up to the first hole. */
    size_t changed = length_allowing(start, length, PROT_NONE);
    if (result == 0 || (result == -ENOMEM && changed < length)) {
        for (guest_addr at = start; at < start + changed;) {
            struct mapping part = mapping_clipped(*ranges_next(&map, at), at, start + changed);
            part.protection = protection & ANY_ACCESS;
            ranges_put(&map, part);
            at = part.end;
        }
    }
    lock_release(&map_lock);
    return result;
}

void mappings_add_arena(guest_addr start, size_t length)
{
    space_enter((struct mapping){
        .start = start, .end = start + length, .kind = MAPPING_ARENA, .protection = PROT_READ | PROT_WRITE});
}

static long map_stubs(const struct map_request *request, guest_addr start)
{
    void *pages = reserve_pages(start, request->length, PROT_READ | PROT_WRITE);
    memset(pages, INT3, request->length);
    mprotect(pages, request->length, PROT_READ | PROT_EXEC);
    return (long)start;
}

guest_addr mappings_add_stubs(size_t length)
{
    long start = space_map(&(struct map_request){
        .length = align_up(length, PAGE_BYTES),
        .attributes = {.kind = MAPPING_STUBS, .protection = PROT_READ | PROT_EXEC},
        .map = map_stubs,
    });
    if (start < 0)
        fatal(1, "the program has used up its address space");
    return start;
}
