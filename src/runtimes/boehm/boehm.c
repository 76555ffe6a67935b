/* The engine's side: which objects are live, and the quarantine of those that have died. */
#include "runtimes/boehm/boehm.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/threads.h"
#include "runtimes/collections.h"
#include "runtimes/runtime.h"

/* The collector sweeps the whole quarantine in each cycle, so it is smaller than that of malloc. */
enum { QUARANTINE_BYTES = 1 << 20, SMALLEST_OBJECT = 16 };

/* In `objects`, a live one has its size above its stack. Larger objects are not tracked. */
enum { SIZE_SHIFT = 30 };
#define LARGEST_OBJECT ((1UL << (64 - SIZE_SHIFT)) - 1)
#define IN_QUARANTINE (1UL << SIZE_SHIFT)

struct dead_object {
    struct managed_object object;
    const struct collection *collection;
};

AGENT_IMAGE(boehm);

DEFINE_LOCK(lock, RANK_TOOL)
static struct map objects; /* by address */
static ARRAY(struct dead_object) quarantine;
static size_t first_in_quarantine, quarantine_bytes;
static guest_addr collect_function;

/* Only the thread that holds libgc's lock uses these. */
static ARRAY(guest_addr) candidates;
static bool is_listing;

static struct managed_object unpack(guest_addr address, uint64_t packed)
{
    return (struct managed_object){
        .address = address, .size = packed >> SIZE_SHIFT, .allocated_at = packed % (1 << SIZE_SHIFT)};
}

static bool is_live(uint64_t packed)
{
    return packed && packed != IN_QUARANTINE;
}

static bool is_inner_call(struct cpu *cpu)
{
    return service_returns(cpu, symbols_role_at(cpu->gpr[RDI]) >= ROLE_COLLECTOR);
}

static bool object_allocated(struct cpu *cpu)
{
    if (cpu->gpr[RSI] > LARGEST_OBJECT)
        return true;
    uint64_t packed = cpu->gpr[RSI] << SIZE_SHIFT | trace_here(cpu->rip);
    struct managed_object object = unpack(cpu->gpr[RDI], packed);
    lock_take(&lock);
    map_put(&objects, object.address, packed);
    lock_release(&lock);
    if (heap_listener.allocated)
        heap_listener.allocated(&object);
    return true;
}

static void tell_reclaimed(guest_addr address, uint64_t packed)
{
    struct managed_object object = unpack(address, packed);
    if (is_live(packed) && heap_listener.reclaimed)
        heap_listener.reclaimed(&object);
}

/* Even an object in quarantine goes, since libgc is about to reuse it. */
static bool object_freed(struct cpu *cpu)
{
    guest_addr address = cpu->gpr[RDI];
    lock_take(&lock);
    uint64_t packed = map_get(&objects, address);
    map_remove(&objects, address);
    for (size_t i = first_in_quarantine; packed == IN_QUARANTINE && i < quarantine.count; i++) {
        struct managed_object *dead = &quarantine.items[i].object;
        if (dead->address == address) {
            heap_listener.set_accessible(address, dead->size, true);
            dead->address = 0;
        }
    }
    lock_release(&lock);
    tell_reclaimed(address, packed);
    return true;
}

/* What the latest collection took stays, however much it is. */
static void trim_quarantine(const struct collection *latest)
{
    while (quarantine_bytes > (size_t)MIN(options.freelist_vol, QUARANTINE_BYTES) &&
           quarantine.items[first_in_quarantine].collection != latest) {
        const struct managed_object *oldest = &quarantine.items[first_in_quarantine++].object;
        quarantine_bytes -= MAX(oldest->size, SMALLEST_OBJECT);
        if (oldest->address) {
            heap_listener.set_accessible(oldest->address, oldest->size, true);
            map_remove(&objects, oldest->address);
        }
    }
    if (first_in_quarantine > quarantine.count / 2) {
        quarantine.count -= first_in_quarantine;
        memmove(quarantine.items, quarantine.items + first_in_quarantine,
                quarantine.count * sizeof *quarantine.items);
        first_in_quarantine = 0;
    }
}

static bool object_is_dead(struct cpu *cpu)
{
    guest_addr address = cpu->gpr[RDI];
    lock_take(&lock);
    uint64_t packed = map_get(&objects, address);
    if (is_live(packed) && heap_listener.set_accessible) {
        struct dead_object dead = {unpack(address, packed), collection_at_hand()};
        ARRAY_PUSH(&quarantine, dead);
        quarantine_bytes += MAX(dead.object.size, SMALLEST_OBJECT);
        map_put(&objects, address, IN_QUARANTINE);
        heap_listener.set_accessible(address, dead.object.size, false);
        trim_quarantine(dead.collection);
    } else if (is_live(packed)) {
        map_remove(&objects, address);
    }
    lock_release(&lock);
    tell_reclaimed(address, packed);
    return service_returns(cpu, packed && heap_listener.set_accessible);
}

static bool next_object(struct cpu *cpu)
{
    if (!is_listing) {
        lock_take(&lock);
        for (size_t i = 0; i < objects.capacity; i++)
            if (objects.slots[i].key && is_live(objects.slots[i].value))
                ARRAY_PUSH(&candidates, objects.slots[i].key);
        lock_release(&lock);
    }
    is_listing = candidates.count;
    return service_returns(cpu, is_listing ? candidates.items[--candidates.count] : 0);
}

static bool describes_address(struct error *error, guest_addr address)
{
    struct dead_object found = {0};
    lock_take(&lock);
    for (size_t i = first_in_quarantine; i < quarantine.count; i++) {
        const struct managed_object *object = &quarantine.items[i].object;
        if (object->address && address - object->address < object->size)
            found = quarantine.items[i];
    }
    lock_release(&lock);
    if (!found.collection)
        return false;
    char *what = format_string("Address 0x%lx is %s bytes inside an object of size %s reclaimed", address,
                               WITH_COMMAS(address - found.object.address), WITH_COMMAS(found.object.size));
    collection_describe(error, found.collection, what);
    free(what);
    error_note(error, "Object was alloc'd at");
    error_stack(error, found.object.allocated_at);
    return true;
}

static const struct agent_service services[] = {
    {"vigil_is_inner_call", is_inner_call}, {"vigil_object_allocated", object_allocated},
    {"vigil_object_freed", object_freed},   {"vigil_object_is_dead", object_is_dead},
    {"vigil_next_object", next_object},
};
static const struct agent agent = {"libgc", boehm_agent_image, services, COUNT_OF(services)};

static void mark_if_collector(const struct function_symbol *function, void *unused)
{
    (void)unused;
    if (starts_with(function->name, "GC_"))
        generated_add(&(struct generated_code){
            .start = function->address, .size = function->size, .role = ROLE_COLLECTOR});
}

static bool recognises(struct object *object)
{
    if (!object_symbol(object, "GC_gcollect"))
        return false;
    if (starts_with(object_soname(object), "libgc"))
        object_set_role(object, ROLE_COLLECTOR);
    else
        object_for_each_function(object, mark_if_collector, NULL);
    if (!collect_function && !object_symbol(object, "mono_jit_init"))
        collect_function = agent_load_collector(&agent, object);
    return true;
}

/* The collector finds the bounds of the program's data by reading until it faults. */
static bool expects_fault(void)
{
    return symbols_role_at(vcpu.cpu.rip) == ROLE_COLLECTOR && !thread_is_collecting;
}

static bool collect(void)
{
    return agent_collect(collect_function);
}

const struct runtime boehm_runtime = {.name = "libgc",
                                      .recognises = recognises,
                                      .describes_address = describes_address,
                                      .expects_fault = expects_fault,
                                      .collect = collect};
