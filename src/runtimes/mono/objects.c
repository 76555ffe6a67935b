#include "runtimes/mono/objects.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/map.h"

enum {
    SMALLEST_OBJECT = 16,
    LARGEST_IN_NURSERY = 8000,
    CHUNK_BYTES = 64 << 10,
    CHUNK_ENTRIES = CHUNK_BYTES / SMALLEST_OBJECT,
};

/* The listener takes locks of its own. */
DEFINE_LOCK(lock, RANK_THREADS)
/* By address. A chunk has an entry for every place where an object could start. */
static struct object_entry **chunks;
static ARRAY(guest_addr) chunk_starts, young;
static ARRAY(struct object_kind) kinds;
static struct map kind_numbers; /* kinds with equal hashes take the keys that follow */

static uint32_t number_kind(const struct managed_object *object)
{
    for (uint64_t key = hash_word((uint64_t)object->type * MAX_TRACES + object->allocated_at) | 1;;
         key += 2) {
        uint32_t number = map_get(&kind_numbers, key);
        if (!number) {
            ARRAY_PUSH(&kinds, (struct object_kind){object->type, object->allocated_at});
            map_put(&kind_numbers, key, number = kinds.count);
        }
        const struct object_kind *kind = &kinds.items[number - 1];
        if (kind->type == object->type && kind->allocated_at == object->allocated_at)
            return number;
    }
}

const struct object_kind *object_kind_of(const struct object_entry *entry)
{
    return &kinds.items[entry->kind - 1];
}

struct object_entry *object_entry_at(guest_addr address)
{
    struct object_entry *chunk = chunks && address < GUEST_END ? chunks[address / CHUNK_BYTES] : NULL;
    struct object_entry *entry = chunk ? &chunk[address % CHUNK_BYTES / SMALLEST_OBJECT] : NULL;
    return entry && entry->kind && address % SMALLEST_OBJECT == entry->is_odd * sizeof address ? entry : NULL;
}

static void tell(void (*listener)(const struct managed_object *), guest_addr address,
                 const struct object_entry *entry)
{
    const struct object_kind *kind = object_kind_of(entry);
    if (listener)
        listener(&(struct managed_object){address, entry->size, kind->type, kind->allocated_at});
}

static void set_dormant(guest_addr address, struct object_entry *entry, bool is_dormant)
{
    if (entry->is_dormant != is_dormant)
        tell(is_dormant ? heap_listener.reclaimed : heap_listener.allocated, address, entry);
    entry->is_dormant = is_dormant;
}

static void enter(guest_addr address, struct object_entry entry)
{
    if (!chunks)
        chunks =
            reserve_pages(0, GUEST_END / CHUNK_BYTES * sizeof(struct object_entry *), PROT_READ | PROT_WRITE);
    struct object_entry **chunk = &chunks[address / CHUNK_BYTES];
    if (!*chunk) {
        *chunk = allocate(CHUNK_ENTRIES * sizeof **chunk);
        ARRAY_PUSH(&chunk_starts, align_down(address, CHUNK_BYTES));
    }
    struct object_entry *place = &(*chunk)[address % CHUNK_BYTES / SMALLEST_OBJECT];
    if (place->kind && heap_listener.reclaimed)
        set_dormant(address, place, true);
    entry.is_odd = address % SMALLEST_OBJECT != 0;
    *place = entry;
}

void objects_note_allocation(const struct managed_object *object)
{
    lock_take(&lock);
    enter(object->address, (struct object_entry){.size = object->size, .kind = number_kind(object)});
    if (heap_listener.follows_every_death && object->size <= LARGEST_IN_NURSERY)
        ARRAY_PUSH(&young, object->address);
    lock_release(&lock);
}

void objects_note_move(guest_addr from, guest_addr to)
{
    lock_take(&lock);
    struct object_entry *entry = object_entry_at(from);
    if (entry) {
        set_dormant(from, entry, false);
        struct object_entry moved = *entry;
        entry->kind = 0;
        enter(to, moved);
    }
    lock_release(&lock);
}

/* --- Deaths. One thread collects at a time. --- */

bool object_survived(struct cpu *cpu)
{
    lock_take(&lock);
    struct object_entry *entry = object_entry_at(cpu->gpr[RDI]);
    if (entry)
        entry->has_survived = true;
    lock_release(&lock);
    return true;
}

/* The first entry in use from `*position` on, which is moved past it. NULL at the end. */
static struct object_entry *next_entry(size_t *position, guest_addr *address)
{
    while (*position < chunk_starts.count * CHUNK_ENTRIES) {
        guest_addr start = chunk_starts.items[*position / CHUNK_ENTRIES];
        size_t index = (*position)++ % CHUNK_ENTRIES;
        struct object_entry *entry = &chunks[start / CHUNK_BYTES][index];
        if (entry->kind) {
            *address = start + index * SMALLEST_OBJECT + entry->is_odd * sizeof start;
            return entry;
        }
    }
    return NULL;
}

bool next_known_object(struct cpu *cpu)
{
    static size_t position;
    guest_addr address = 0;
    lock_take(&lock);
    if (!next_entry(&position, &address))
        position = 0;
    lock_release(&lock);
    return service_returns(cpu, address);
}

static void sweep(void)
{
    size_t position = 0;
    guest_addr address;
    for (struct object_entry *entry; (entry = next_entry(&position, &address));) {
        set_dormant(address, entry, !entry->has_survived);
        if (!entry->has_survived)
            entry->kind = 0;
        entry->has_survived = false;
    }
}

bool objects_collected(struct cpu *cpu)
{
    bool is_minor = (uint8_t)cpu->gpr[RDI];
    lock_take(&lock);
    for (size_t i = 0; is_minor && i < young.count; i++) {
        struct object_entry *entry = object_entry_at(young.items[i]);
        if (entry)
            set_dormant(young.items[i], entry, true);
    }
    young.count = 0;
    if (!is_minor)
        sweep();
    lock_release(&lock);
    return true;
}
