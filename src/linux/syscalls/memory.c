/* Calls on the address space whose arguments depend on a flag or a count of pages or nodes. */
#include <limits.h>

#include "linux/syscalls/rows.h"

void walk_mmap(struct walk *walk)
{
    if (walk->args[3] & MAP_ANONYMOUS)
        return;
    WALK_ARGUMENT(walk, 4, INT(fd));
    if (succeeded(walk) && (walk->args[3] & MAP_SHARED))
        walk_io_uring_mapping(walk);
}

void walk_mremap(struct walk *walk)
{
    if (walk->args[3] & MREMAP_FIXED)
        WALK_ARGUMENT(walk, 4, LONG(new_addr));
}

void walk_mincore(struct walk *walk)
{
    walk_fills(walk, "vec", walk->args[2], align_up(walk->args[1], PAGE_BYTES) / PAGE_BYTES);
}

/* The kernel takes one node fewer than it is told. */
static size_t node_bits(uint64_t limit)
{
    return limit ? limit - 1 : 0;
}

static void walk_nodes(struct walk *walk, const char *name, guest_addr mask, uint64_t limit)
{
    if (mask)
        walk_reads(walk, name, mask, node_bits(limit) / CHAR_BIT);
}

void walk_mbind(struct walk *walk)
{
    walk_nodes(walk, "nodemask", walk->args[3], walk->args[4]);
}

void walk_set_mempolicy(struct walk *walk)
{
    walk_nodes(walk, "nodemask", walk->args[1], walk->args[2]);
}

void walk_get_mempolicy(struct walk *walk)
{
    if (walk->args[1])
        walk_fills(walk, "nodemask", walk->args[1],
                   align_up(node_bits(walk->args[2]), LONG_WIDTH) / CHAR_BIT);
}

void walk_migrate_pages(struct walk *walk)
{
    walk_nodes(walk, "old_nodes", walk->args[2], walk->args[1]);
    walk_nodes(walk, "new_nodes", walk->args[3], walk->args[1]);
}
