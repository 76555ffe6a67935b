/* The map of the guest's address space, and safe access to its memory. All bounds are [start, end).
 * Any thread may call, holding no lock of RANK_MAPPINGS or above. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

#include "base/layout.h"

enum mapping_kind {
    MAPPING_ANONYMOUS, /* the stacks of all threads but the first are among these */
    MAPPING_FILE,
    MAPPING_DEVICE, /* reading it may have effects */
    MAPPING_SYSTEM_V,
    MAPPING_BREAK,
    MAPPING_MAIN_STACK,
    MAPPING_KERNEL, /* the vDSO and its data, an io_setup ring */
    MAPPING_ARENA,
    MAPPING_STUBS,
};

struct mapping {
    guest_addr start, end;
    const char *path; /* of a file or device, else NULL; lasts for the whole run */
    uint64_t offset;  /* of `start`, in the file or segment */
    enum mapping_kind kind;
    uint8_t protection; /* PROT_READ, PROT_WRITE, PROT_EXEC */
    bool shared, grows_down;
};

/* False if the address is not mapped. */
bool mapping_at(guest_addr address, struct mapping *found);

/* The first mapping that ends above `address`. To visit all:
 *     for (struct mapping m = {0}; mapping_next(m.end, &m);) */
bool mapping_next(guest_addr address, struct mapping *found);

/* How many bytes from `start` on, up to `length`, are mapped and allow every access in `protection`. */
size_t mapped_length(guest_addr start, size_t length, int protection);

/* Enters a range that a tool has itself mapped, readable and writable, for its allocator. */
void mappings_add_arena(guest_addr start, size_t length);

/* Maps readable and executable guest pages full of `int3`, to serve as the addresses of replacements. */
guest_addr mappings_add_stubs(size_t length);

/* Whether the guest's RLIMIT_AS and RLIMIT_DATA allow this many bytes on top of its mappings, the arena
 * aside. Takes no lock, and is cheap. */
bool mappings_within_limits(size_t more_bytes);

/* These take no lock and never fault. They return false if any byte is out of the guest's reach, and tell no
 * tool what they did. */
bool guest_read(void *to, guest_addr from, size_t length);
bool guest_write(guest_addr to, const void *from, size_t length);
/* Whether the first and last bytes can be read, or written too. Changes nothing. */
bool guest_can_access(guest_addr start, size_t length, bool is_write);
/* The length of the string, which is copied with its terminator; -EFAULT; or -ENAMETOOLONG. */
long guest_read_string(char *to, guest_addr from, size_t capacity);

/* Reads one word as guest_read does, at the cost of a load. It is 0 if it is out of reach. */
static inline uint64_t guest_peek(guest_addr address)
{
    uint64_t word = 0;
    __asm__ volatile("1: mov %1, %0\n"
                     "2: .pushsection peeks, \"a\"\n"
                     ".balign 4\n"
                     ".long 1b - ., 2b - 1b\n"
                     ".popsection"
                     : "+r"(word)
                     : "m"(*(const uint64_t *)guest_pointer(address)));
    return word;
}

/* For the fault handler: the length of the instruction at `pc` if it is such a load, or else 0. */
size_t peek_length_at(uintptr_t pc);

/* Writes within one page of a private mapping, whatever its protection. No guest code may be using the page.
 */
bool guest_patch(guest_addr to, const void *from, size_t length);

/* Writes to the guest and tells the tool. Returns 0 or -EFAULT. */
long give_to_guest(guest_addr to, const void *from, size_t length);
