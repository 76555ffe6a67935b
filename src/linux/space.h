/* Changing the guest's address space, for the loader and the system calls. Any thread, with no lock held. */
#pragma once

#include "linux/mappings.h"
#include "translate/translate.h"

/* The first thread's stack ends here, and has this much room to grow into. Mappings are placed below that. */
#define MAIN_STACK_END (ARENA_START - (1UL << 30))
#define MAIN_STACK_ROOM (256UL << 30)

enum placement {
    PLACE_HIGH,
    PLACE_LOW,     /* below LOW_OBJECTS_END if there is room */
    PLACE_32_BIT,  /* in the second gibibyte, or not at all */
    PLACE_EXACT,   /* at `hint`, replacing what is there */
    PLACE_IF_FREE, /* at `hint`, or -EEXIST */
};

struct map_request {
    guest_addr hint;
    size_t length, alignment; /* multiples of the page size; an alignment of 0 is one page */
    enum placement placement;
    struct mapping attributes; /* its range is filled in */
    /* Has the kernel map the range at `start`, under the map's lock. Returns `start` or -errno. */
    long (*map)(const struct map_request *request, guest_addr start);
    const void *context;
};

/* Chooses a range, has it mapped and enters it. Returns its start or -errno. Tells no tool. */
long space_map(const struct map_request *request);

/* For a mapping whose address the kernel insists on choosing: `map` is called, with a start of 0, while the
 * kernel's first choice is a free range of `length` guest bytes. Enters nothing. */
long space_steer_kernel(const struct map_request *request);

/* These change the map alone. */
void space_enter(struct mapping mapping);
void space_remove(guest_addr start, size_t length);

/* These change the map and the process together, and return 0 or -errno. `key` is -1 for plain mprotect. */
long space_unmap(guest_addr start, size_t length);
long space_protect(guest_addr start, size_t length, int protection, int key);

/* The protection that the kernel is asked for: the translator must be able to read code. */
static inline int real_protection(int protection)
{
    return protection & PROT_EXEC ? protection | PROT_READ : protection;
}

static inline bool within_guest(guest_addr start, size_t length)
{
    return start <= GUEST_END && length <= GUEST_END - start;
}

code_query space_code_at;

/* mmap and munmap as the guest sees them, with every party told. `length` is a multiple of the page size. */
long memory_map(struct map_request request, int flags, int fd);
long memory_unmap(guest_addr start, size_t length);
/* Tells the tool that the range has fresh contents. */
void memory_note_reset(guest_addr start, size_t length);

/* Extends a MAP_GROWSDOWN mapping to an unmapped address below it, if the kernel would. */
bool memory_grow_down(guest_addr address);

/* The loader says where the break begins, and where the dynamic linker lies. */
void memory_set_break(guest_addr start);
void memory_set_linker(guest_addr start, guest_addr end);

/* Makes the first thread's stack this large, as far as its room and its contents allow. Returns its low end.
 */
guest_addr memory_size_main_stack(size_t bytes);
