/* An ordered set of disjoint mappings that can also find a gap, each in logarithmic time. Neighbours that
 * continue one another are joined. Zero-initialise it. Not locked. */
#pragma once

#include "linux/mappings.h"

struct ranges {
    struct range_node *root;
    uint64_t nodes_made;
    /* The bytes that count towards RLIMIT_AS and RLIMIT_DATA. May be read with no lock. */
    _Atomic size_t total_bytes, data_bytes;
};

/* The first mapping that ends above `address`, or NULL. Valid until the next change. */
const struct mapping *ranges_next(const struct ranges *ranges, guest_addr address);

/* Replaces whatever lay in the mapping's range. */
void ranges_put(struct ranges *ranges, struct mapping mapping);
void ranges_remove(struct ranges *ranges, guest_addr start, guest_addr end);

/* The end of the highest gap of at least `length` bytes within [floor, ceiling), or 0. */
guest_addr ranges_find_gap(const struct ranges *ranges, guest_addr floor, guest_addr ceiling, size_t length);

/* The part of the mapping that lies within [start, end), which it must overlap. */
struct mapping mapping_clipped(struct mapping mapping, guest_addr start, guest_addr end);
