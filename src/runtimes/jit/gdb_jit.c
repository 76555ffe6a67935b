/* The GDB JIT interface: a JIT links an ELF object into a list, and calls an empty function. */
#include <stdlib.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/mappings.h"
#include "runtimes/jit/jit.h"

enum { ACTION_REGISTER = 1, LARGEST_OBJECT = 1 << 30 };

struct jit_descriptor {
    uint32_t version, action;
    guest_addr relevant_entry, first_entry;
};

struct jit_entry {
    guest_addr next, previous, object;
    uint64_t size;
};

DEFINE_LOCK(lock, RANK_LEAF)
static struct map descriptors; /* by the address of the function */

/* Code that is unregistered keeps its names until it is unmapped or named anew. */
static void watch_registration(void)
{
    lock_take(&lock);
    guest_addr address = map_get(&descriptors, vcpu.cpu.rip);
    lock_release(&lock);
    struct jit_descriptor descriptor;
    struct jit_entry entry;
    if (!guest_read(&descriptor, address, sizeof descriptor) || descriptor.action != ACTION_REGISTER ||
        !guest_read(&entry, descriptor.relevant_entry, sizeof entry) || entry.size > LARGEST_OBJECT)
        return;
    char *bytes = allocate(entry.size + 1);
    if (guest_read(bytes, entry.object, entry.size))
        read_jit_elf(bytes, entry.size, jit_add_code);
    free(bytes);
}

void gdb_jit_note_object(struct object *object)
{
    guest_addr descriptor = object_symbol(object, "__jit_debug_descriptor");
    guest_addr function = descriptor ? object_symbol(object, "__jit_debug_register_code") : 0;
    if (!function)
        return;
    lock_take(&lock);
    map_put(&descriptors, function, descriptor);
    lock_release(&lock);
    translate_watch(function, watch_registration);
}
