#include "symbols/generated.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/text.h"
#include "symbols/image.h"

/* The address space is cut into regions, and a region that has code into buckets. */
enum { REGION_SHIFT = 24, BUCKET_SHIFT = 9, REGION_BUCKETS = 1 << (REGION_SHIFT - BUCKET_SHIFT) };
/* Above the guest, the addresses of the frames that have no code. */
#define PLACES_START (1UL << 46)

struct range {
    struct generated_code code;
    uint16_t generation; /* tells it from the ranges that had its addresses earlier */
    bool is_referenced;
};

struct link {
    struct range *range;
    struct link *_Atomic next;
    struct link *next_retired;
};

struct bucket {
    struct link *_Atomic live;
    struct link *retired;
    uint16_t next_generation;
};

struct kept_place {
    struct source_place place;
    size_t number;
};

_Atomic uint64_t generated_epoch;
static struct bucket *_Atomic *_Atomic regions;
static ARRAY(size_t) used_regions;
static ARRAY(struct range *) newly_retired; /* named ones */
static struct map strings, places;          /* by hash; equal hashes take the keys that follow */
static ARRAY(struct kept_place *) numbered_places;

/* --- Places. --- */

static const char *intern_string(const char *string)
{
    if (!string)
        return NULL;
    uint64_t key = hash_string(string) | 1;
    const char *kept;
    for (; (kept = (const char *)map_get(&strings, key)); key += 2)
        if (!strcmp(kept, string))
            return kept;
    kept = copy_string(string);
    map_put(&strings, key, (uint64_t)kept);
    return kept;
}

static bool is_same_place(const struct source_place *a, const struct source_place *b)
{
    return a->function == b->function && a->module == b->module && a->path == b->path && a->line == b->line &&
           a->inlined_into == b->inlined_into;
}

const struct source_place *place_intern(struct source_place place)
{
    symbols_lock();
    place.function = intern_string(place.function);
    place.module = intern_string(place.module);
    place.path = intern_string(place.path);
    uint64_t key = hash_word(hash_word((uint64_t)place.function) ^ (uint64_t)place.path);
    key = hash_word(hash_word(key ^ place.line) ^ (uint64_t)place.inlined_into) | 1;
    struct kept_place *kept;
    while ((kept = (struct kept_place *)map_get(&places, key)) && !is_same_place(&kept->place, &place))
        key += 2;
    if (!kept) {
        kept = allocate(sizeof *kept);
        *kept = (struct kept_place){place, numbered_places.count};
        ARRAY_PUSH(&numbered_places, kept);
        map_put(&places, key, (uint64_t)kept);
    }
    symbols_unlock();
    return &kept->place;
}

code_ref place_ref(const struct source_place *place)
{
    return GENERATED_REF | (PLACES_START + ((const struct kept_place *)place)->number);
}

/* --- Ranges. --- */

static struct bucket *bucket_at(guest_addr address)
{
    struct bucket *region = regions && address < GUEST_END ? regions[address >> REGION_SHIFT] : NULL;
    return region ? &region[(address >> BUCKET_SHIFT) % REGION_BUCKETS] : NULL;
}

static struct bucket *make_bucket(guest_addr address)
{
    if (!regions)
        regions = reserve_pages(0, (GUEST_END >> REGION_SHIFT) * sizeof *regions, PROT_READ | PROT_WRITE);
    if (!bucket_at(address)) {
        regions[address >> REGION_SHIFT] =
            reserve_pages(0, REGION_BUCKETS * sizeof(struct bucket), PROT_READ | PROT_WRITE);
        ARRAY_PUSH(&used_regions, address >> REGION_SHIFT);
    }
    return bucket_at(address);
}

#define FOR_EACH_BUCKET(at, start, end)                                                                      \
    for (guest_addr at = align_down(start, 1 << BUCKET_SHIFT); (at) < (end); (at) += 1 << BUCKET_SHIFT)

/* The newest that overlaps, among the named ranges or among all. */
static struct range *newest_in(const struct bucket *bucket, guest_addr start, guest_addr end, bool named)
{
    for (const struct link *link = bucket ? bucket->live : NULL; link; link = link->next) {
        const struct generated_code *code = &link->range->code;
        if (code->start < end && start < code->start + code->size && (code->place || !named))
            return link->range;
    }
    return NULL;
}

/* A link keeps its `next`, for a reader that has just reached it. */
static void retire(struct range *range)
{
    FOR_EACH_BUCKET (at, range->code.start, range->code.start + range->code.size) {
        struct bucket *bucket = bucket_at(at);
        struct link *_Atomic *place = &bucket->live;
        while ((*place)->range != range)
            place = &(*place)->next;
        struct link *link = *place;
        *place = link->next;
        link->next_retired = bucket->retired;
        bucket->retired = link;
        bucket->next_generation = MAX(bucket->next_generation, range->generation + 1);
    }
    generated_epoch += range->is_referenced;
    if (range->code.place)
        ARRAY_PUSH(&newly_retired, range);
}

static void free_retired(struct range *range)
{
    FOR_EACH_BUCKET (at, range->code.start, range->code.start + range->code.size) {
        struct link **place = &bucket_at(at)->retired;
        while ((*place)->range != range)
            place = &(*place)->next_retired;
        struct link *link = *place;
        *place = link->next_retired;
        free(link);
    }
    free(range);
}

/* LuaJIT moves its code to a new place after each flush. */
static void drop_if_empty(struct bucket *region)
{
    for (size_t i = 0; i < REGION_BUCKETS; i++)
        if (region[i].live || region[i].retired)
            return;
    madvise(region, REGION_BUCKETS * sizeof *region, MADV_DONTNEED);
}

void generated_reclaim(void)
{
    symbols_lock();
    while (newly_retired.count) { /* the newest lead their buckets */
        struct range *range = newly_retired.items[--newly_retired.count];
        if (range->code.release)
            range->code.release(range->code.data);
        range->code.data = NULL;
        if (!range->is_referenced)
            free_retired(range);
    }
    for (size_t i = 0; i < used_regions.count; i++)
        drop_if_empty(regions[used_regions.items[i]]);
    symbols_unlock();
}

static void retire_within(guest_addr start, guest_addr end, bool named)
{
    for (size_t i = 0; i < used_regions.count; i++) {
        guest_addr region = used_regions.items[i] << REGION_SHIFT;
        FOR_EACH_BUCKET (at, MAX(start, region), MIN(end, region + (1 << REGION_SHIFT)))
            for (struct range *range; (range = newest_in(bucket_at(at), start, end, named));)
                retire(range);
    }
}

void generated_remove(guest_addr start, size_t length)
{
    if (!regions)
        return;
    symbols_lock();
    retire_within(start, start + length, false);
    symbols_unlock();
}

void generated_add(const struct generated_code *code)
{
    if (!code->size || code->start >= GUEST_END || code->size > GUEST_END - code->start)
        return;
    guest_addr end = code->start + code->size;
    struct range *range = allocate(sizeof *range + code->line_count * sizeof *code->lines);
    range->code = *code;
    if (code->line_count)
        range->code.lines = memcpy(range + 1, code->lines, code->line_count * sizeof *code->lines);
    symbols_lock();
    retire_within(code->start, end, true);
    FOR_EACH_BUCKET (at, code->start, end)
        range->generation = MAX(range->generation, make_bucket(at)->next_generation);
    FOR_EACH_BUCKET (at, code->start, end) {
        struct bucket *bucket = bucket_at(at);
        struct link *link = allocate(sizeof *link);
        *link = (struct link){.range = range, .next = bucket->live};
        bucket->live = link;
    }
    symbols_unlock();
}

const struct generated_code *generated_at(guest_addr pc)
{
    return (const struct generated_code *)newest_in(bucket_at(pc), pc, pc + 1, false);
}

code_ref generated_ref(guest_addr pc)
{
    struct range *range = newest_in(bucket_at(pc), pc, pc + 1, false);
    if (!range || !range->code.place)
        return 0;
    range->is_referenced = true;
    return GENERATED_REF | (code_ref)range->generation << CODE_REF_SHIFT | pc;
}

const struct generated_code *generated_of(code_ref ref)
{
    guest_addr pc = code_ref_address(ref);
    const struct bucket *bucket = bucket_at(pc);
    const struct range *live = newest_in(bucket, pc, pc + 1, false);
    uint16_t generation = ref >> CODE_REF_SHIFT;
    if (!(ref & GENERATED_REF)) {
        const struct object *object = live ? object_of(ref) : NULL;
        return object && !object->is_loaded ? NULL : (const struct generated_code *)live;
    }
    if (live && live->code.place && live->generation == generation)
        return &live->code;
    for (const struct link *link = bucket ? bucket->retired : NULL; link; link = link->next_retired)
        if (link->range->code.place && link->range->generation == generation &&
            pc - link->range->code.start < link->range->code.size)
            return &link->range->code;
    return NULL;
}

void generated_for_each(void (*visit)(const struct generated_code *, void *), void *context)
{
    symbols_lock();
    for (size_t i = 0; i < used_regions.count; i++) {
        guest_addr region = used_regions.items[i] << REGION_SHIFT;
        FOR_EACH_BUCKET (at, region, region + (1 << REGION_SHIFT))
            for (const struct link *link = bucket_at(at)->live; link; link = link->next)
                if (link->range->code.start >= at)
                    visit(&link->range->code, context);
    }
    symbols_unlock();
}

/* --- Roles. --- */

static bool has_object_roles;

void object_set_role(struct object *object, enum code_role role)
{
    object->role = role;
    has_object_roles = true;
}

enum code_role symbols_role(code_ref ref)
{
    if (!regions && !has_object_roles && !(ref & GENERATED_REF))
        return ROLE_NATIVE;
    const struct generated_code *code = generated_of(ref);
    if (code || ref & GENERATED_REF)
        return code ? code->role : ROLE_MANAGED;
    const struct object *object = object_of(ref);
    return object ? object->role : ROLE_NATIVE;
}

enum code_role symbols_role_at(guest_addr pc)
{
    return regions || has_object_roles ? symbols_role(code_ref_address(pc)) : ROLE_NATIVE;
}

bool generated_defines_its_memory(guest_addr pc)
{
    const struct generated_code *code = regions ? generated_at(pc) : NULL;
    return code && code->defines_its_memory;
}

bool code_is_generated(guest_addr pc)
{
    enum code_role role = symbols_role_at(pc);
    return role == ROLE_NATIVE ? !object_of(code_ref_address(pc)) : role < ROLE_RUNTIME;
}

/* --- Describing. --- */

static ARRAY(struct span) executable_regions;
static struct map region_numbers; /* by start + 1, as 0 is no key */

void generated_note_region(guest_addr start, size_t length)
{
    enum { RECENT = 64 };
    symbols_lock();
    /* A JIT commits its region piece by piece, and changes protections within it. */
    size_t count = executable_regions.count, number = map_get(&region_numbers, start + 1);
    for (size_t i = count - MIN(count, RECENT); i < count && !number; i++)
        if (executable_regions.items[i].start <= start && start <= executable_regions.items[i].end)
            number = i + 1;
    if (!number) {
        ARRAY_PUSH(&executable_regions, (struct span){.start = start});
        map_put(&region_numbers, start + 1, number = count + 1);
    }
    struct span *region = &executable_regions.items[number - 1];
    region->end = MAX(region->end, start + length);
    symbols_unlock();
}

const char *generated_region_name(guest_addr pc)
{
    for (size_t i = executable_regions.count; i-- > 0;) {
        const struct span *region = &executable_regions.items[i];
        if (region->start <= pc && pc < region->end)
            return format_string("<JIT code in region %zu+0x%lx>", i + 1, pc - region->start);
    }
    return NULL;
}

static const struct source_place *place_at(const struct generated_code *code, size_t offset)
{
    size_t low = FIRST_WHERE(i, code->line_count, code->lines[i].offset > offset);
    return low ? code->lines[low - 1].place : code->place;
}

static void set_source(struct frame *frame, const struct source_place *place)
{
    frame->function = frame->linkage_name = place->function;
    frame->object = place->module;
    frame->interpreter = place->interpreter;
    frame->is_managed = true;
    frame->is_inlined = place->inlined_into;
    if (!place->path)
        return;
    frame->file = base_name(place->path);
    frame->line = place->line;
    if (frame->file > place->path + 1) {
        char *directory = format_string("%.*s", (int)(frame->file - place->path - 1), place->path);
        frame->directory = intern_string(directory);
        free(directory);
    }
}

bool generated_add_frames(code_ref ref, frame_list *frames)
{
    guest_addr pc = code_ref_address(ref);
    const struct generated_code *code = generated_of(ref);
    const struct source_place *place = code ? place_at(code, pc - code->start) : NULL;
    if (ref & GENERATED_REF && pc - PLACES_START < numbered_places.count)
        place = &numbered_places.items[pc - PLACES_START]->place;
    static const struct source_place trampoline = {.function = "(trampoline)"};
    if (!place && code && code->role == ROLE_STUB && !object_of(ref))
        place = &trampoline;
    for (const struct source_place *each = place; each; each = each->inlined_into) {
        struct frame frame = {.address = pc, .offset = code ? pc - code->start : 0};
        set_source(&frame, each);
        ARRAY_PUSH(frames, frame);
    }
    return place;
}
