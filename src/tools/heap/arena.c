#include "tools/heap/arena.h"

#include "linux/mappings.h"
#include "translate/translate.h"

enum {
    BIN_COUNT = 32,
    SMALL_METADATA_BYTES = 512 << 10,
};
#define METADATA_BYTES ((DENSE_ARENA_END - ARENA_START) / 2)

/* Kept at the first and at the last unit of a free run; `units` is 0 everywhere else. Unit 0 is never free.
 */
struct free_run {
    uint32_t units, previous, next;
};

static struct zone_state {
    guest_addr start, frontier, end;
    _Atomic size_t taken;
    uint32_t bins[BIN_COUNT]; /* runs by the logarithm of their length */
} zones[ZONE_COUNT];

static struct free_run *free_runs;
static char *metadata;
static dense_hook *dense_grew;

void arena_init(dense_hook *grew)
{
    dense_grew = grew;
    /* Each zone starts a unit late, so that no run merges across the border. */
    zones[ZONE_DENSE] = (struct zone_state){.start = ARENA_START + UNIT_BYTES, .end = DENSE_ARENA_END};
    zones[ZONE_SPARSE] =
        (struct zone_state){.start = DENSE_ARENA_END + UNIT_BYTES, .end = GUEST_END - UNIT_BYTES};
    for (int zone = 0; zone < ZONE_COUNT; zone++)
        zones[zone].frontier = zones[zone].start;
    free_runs = reserve_pages(0, ARENA_UNITS * sizeof *free_runs, PROT_READ | PROT_WRITE);

    char *region = reserve_pages(0, METADATA_BYTES, PROT_READ | PROT_WRITE);
    size_t border = align_up((uintptr_t)region + SMALL_METADATA_BYTES, HUGE_PAGE_BYTES) - (uintptr_t)region;
    advise_huge_pages(region, border, METADATA_BYTES);
    metadata = region + border - SMALL_METADATA_BYTES;
}

void *arena_metadata(size_t bytes)
{
    void *record = metadata;
    metadata += align_up(bytes, 64);
    return record;
}

static struct zone_state *zone_of(guest_addr address)
{
    return &zones[address < DENSE_ARENA_END ? ZONE_DENSE : ZONE_SPARSE];
}

static unsigned bin_of(size_t units)
{
    return 63 - __builtin_clzl(units);
}

static void link_run(struct zone_state *zone, uint32_t first, uint32_t units)
{
    uint32_t *head = &zone->bins[bin_of(units)];
    free_runs[first + units - 1].units = units;
    free_runs[first] = (struct free_run){.units = units, .next = *head};
    if (*head)
        free_runs[*head].previous = first;
    *head = first;
}

/* Returns its length. */
static uint32_t unlink_run(struct zone_state *zone, uint32_t first)
{
    struct free_run run = free_runs[first];
    *(run.previous ? &free_runs[run.previous].next : &zone->bins[bin_of(run.units)]) = run.next;
    if (run.next)
        free_runs[run.next].previous = run.previous;
    free_runs[first].units = free_runs[first + run.units - 1].units = 0;
    return run.units;
}

static void add_free_run(guest_addr start, size_t bytes)
{
    struct zone_state *zone = zone_of(start);
    uint32_t first = unit_of(start), units = bytes >> UNIT_SHIFT;
    if (free_runs[first + units].units)
        units += unlink_run(zone, first + units);
    if (free_runs[first - 1].units) {
        first -= free_runs[first - 1].units;
        units += unlink_run(zone, first);
    }
    link_run(zone, first, units);
}

static uint32_t find_run(const struct zone_state *zone, size_t units)
{
    enum { PATIENCE = 16 }; /* only the first bin has runs that are too short */
    for (unsigned bin = bin_of(units); bin < BIN_COUNT; bin++) {
        uint32_t run = zone->bins[bin];
        for (int tries = 0; run && tries < PATIENCE; tries++, run = free_runs[run].next)
            if (free_runs[run].units >= units)
                return run;
    }
    return 0;
}

static bool map_pages(guest_addr start, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap(guest_pointer(start), bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        return false;
    if (start < DENSE_ARENA_END && start + bytes > ARENA_START + SMALL_HEAP_BYTES)
        advise_huge_pages(guest_pointer(start), 0, bytes);
    mappings_add_arena(start, bytes);
    return true;
}

void arena_refresh(guest_addr start, size_t bytes)
{
    map_pages(start, bytes);
    translate_invalidate(start, bytes);
}

/* The dense zone is mapped and inaccessible for a unit past its frontier and a page before its start: a wild
 * access there is reported and survived. Further out it faults. */
static bool map_dense(guest_addr start, guest_addr end)
{
    start += start == zones[ZONE_DENSE].start ? -PAGE_BYTES : UNIT_BYTES;
    size_t bytes = end + UNIT_BYTES - start;
    if (!map_pages(start, bytes))
        return false;
    if (dense_grew)
        dense_grew(start, bytes);
    return true;
}

/* Leaves a free run of at least `bytes` at the frontier, first in its bin. */
static bool grow(struct zone_state *zone, size_t bytes)
{
    size_t free_at_end = (size_t)free_runs[unit_of(zone->frontier) - 1].units << UNIT_SHIFT;
    guest_addr start = zone->frontier, end = start + (free_at_end < bytes ? bytes - free_at_end : bytes);
    bool is_dense = zone == &zones[ZONE_DENSE];
    if (is_dense && end + UNIT_BYTES > ARENA_START + SMALL_HEAP_BYTES)
        end = align_up(end + UNIT_BYTES, HUGE_PAGE_BYTES) - UNIT_BYTES;
    if (end + UNIT_BYTES > zone->end || !(is_dense ? map_dense(start, end) : map_pages(start, bytes)))
        return false;
    zone->frontier = end;
    add_free_run(start, end - start);
    return true;
}

guest_addr arena_take(enum zone which, size_t bytes)
{
    struct zone_state *zone = &zones[which];
    size_t units = bytes >> UNIT_SHIFT;
    if (units >= ARENA_UNITS ||
        !mappings_within_limits(zones[ZONE_DENSE].taken + zones[ZONE_SPARSE].taken + bytes))
        return 0;
    uint32_t first = find_run(zone, units);
    if (!first && grow(zone, bytes))
        first = find_run(zone, units);
    if (!first)
        return 0;
    uint32_t spare = unlink_run(zone, first) - units;
    if (spare)
        link_run(zone, first + units, spare);
    zone->taken += bytes;
    return ARENA_START + ((guest_addr)first << UNIT_SHIFT);
}

void arena_give_back(guest_addr start, size_t bytes)
{
    zone_of(start)->taken -= bytes;
    add_free_run(start, bytes);
}

void arena_bounds(enum zone zone, guest_addr *start, guest_addr *end)
{
    *start = zones[zone].start;
    *end = zones[zone].frontier;
}

size_t arena_bytes_taken(enum zone zone)
{
    return zones[zone].taken;
}
