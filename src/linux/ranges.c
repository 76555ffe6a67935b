/* A treap by address, in which each node also knows its subtree's extent and widest inner gap. */
#include "linux/ranges.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/util.h"

struct range_node {
    struct mapping mapping;
    struct range_node *below, *above;
    uint64_t priority;
    guest_addr lowest, highest;
    size_t widest_gap;
};

static struct range_node *summarised(struct range_node *node)
{
    const struct range_node *below = node->below;
    const struct range_node *above = node->above;
    node->lowest = below ? below->lowest : node->mapping.start;
    node->highest = above ? above->highest : node->mapping.end;
    size_t gap_below = below ? MAX(below->widest_gap, node->mapping.start - below->highest) : 0;
    size_t gap_above = above ? MAX(above->widest_gap, above->lowest - node->mapping.end) : 0;
    node->widest_gap = MAX(gap_below, gap_above);
    return node;
}

static struct range_node *joined(struct range_node *low, struct range_node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
        low->above = joined(low->above, high);
        return summarised(low);
    }
    high->below = joined(low, high->below);
    return summarised(high);
}

/* `low` receives the nodes that start below `address`. */
static void split(struct range_node *node, guest_addr address, struct range_node **low,
                  struct range_node **high)
{
    if (!node) {
        *low = *high = NULL;
    } else if (node->mapping.start < address) {
        split(node->above, address, &node->above, high);
        *low = summarised(node);
    } else {
        split(node->below, address, low, &node->below);
        *high = summarised(node);
    }
}

static struct range_node *without(struct range_node *node, guest_addr start)
{
    if (node->mapping.start == start) {
        struct range_node *rest = joined(node->below, node->above);
        free(node);
        return rest;
    }
    struct range_node **side = start < node->mapping.start ? &node->below : &node->above;
    *side = without(*side, start);
    return summarised(node);
}

static void account(struct ranges *ranges, const struct mapping *mapping, size_t change)
{
    if (mapping->kind == MAPPING_ARENA || mapping->kind == MAPPING_MAIN_STACK)
        return;
    ranges->total_bytes += change;
    if ((mapping->protection & PROT_WRITE) && !mapping->shared)
        ranges->data_bytes += change;
}

static void insert(struct ranges *ranges, struct mapping mapping)
{
    struct range_node *node = allocate(sizeof *node);
    node->mapping = mapping;
    node->priority = hash_word(hash_word(++ranges->nodes_made));
    struct range_node *low;
    struct range_node *high;
    split(ranges->root, mapping.start, &low, &high);
    ranges->root = joined(joined(low, summarised(node)), high);
    account(ranges, &mapping, mapping.end - mapping.start);
}

static void erase(struct ranges *ranges, struct mapping mapping)
{
    ranges->root = without(ranges->root, mapping.start);
    account(ranges, &mapping, mapping.start - mapping.end);
}

const struct mapping *ranges_next(const struct ranges *ranges, guest_addr address)
{
    const struct mapping *found = NULL;
    for (const struct range_node *node = ranges->root; node;) {
        if (node->mapping.end > address) {
            found = &node->mapping;
            node = node->below;
        } else {
            node = node->above;
        }
    }
    return found;
}

static bool has_offset(const struct mapping *mapping)
{
    return mapping->path || mapping->kind == MAPPING_SYSTEM_V || mapping->kind == MAPPING_KERNEL;
}

struct mapping mapping_clipped(struct mapping mapping, guest_addr start, guest_addr end)
{
    if (start > mapping.start) {
        if (has_offset(&mapping))
            mapping.offset += start - mapping.start;
        mapping.start = start;
    }
    mapping.end = MIN(mapping.end, end);
    return mapping;
}

void ranges_remove(struct ranges *ranges, guest_addr start, guest_addr end)
{
    for (const struct mapping *next;
         start < end && (next = ranges_next(ranges, start)) && next->start < end;) {
        struct mapping old = *next;
        erase(ranges, old);
        if (old.start < start)
            insert(ranges, mapping_clipped(old, 0, start));
        if (old.end > end)
            insert(ranges, mapping_clipped(old, end, old.end));
    }
}

static bool continues(const struct mapping *low, const struct mapping *high)
{
    return low && high && low->end == high->start && low->kind == high->kind && low->path == high->path &&
           low->protection == high->protection && low->shared == high->shared &&
           low->grows_down == high->grows_down &&
           (!has_offset(low) || low->offset + (low->end - low->start) == high->offset);
}

void ranges_put(struct ranges *ranges, struct mapping mapping)
{
    ranges_remove(ranges, mapping.start, mapping.end);
    const struct mapping *before = mapping.start ? ranges_next(ranges, mapping.start - 1) : NULL;
    if (continues(before, &mapping)) {
        mapping.start = before->start;
        mapping.offset = before->offset;
        erase(ranges, *before);
    }
    const struct mapping *after = ranges_next(ranges, mapping.end);
    if (continues(&mapping, after)) {
        mapping.end = after->end;
        erase(ranges, *after);
    }
    insert(ranges, mapping);
}

static guest_addr find_gap(const struct range_node *node, guest_addr floor, guest_addr ceiling, size_t length)
{
    if (ceiling < floor || ceiling - floor < length)
        return 0;
    if (!node || node->highest <= ceiling - length)
        return ceiling;
    if (node->widest_gap < length)
        return find_gap(NULL, floor, MIN(ceiling, node->lowest), length);
    guest_addr found = find_gap(node->above, MAX(floor, node->mapping.end), ceiling, length);
    return found ? found : find_gap(node->below, floor, MIN(ceiling, node->mapping.start), length);
}

guest_addr ranges_find_gap(const struct ranges *ranges, guest_addr floor, guest_addr ceiling, size_t length)
{
    return find_gap(ranges->root, floor, ceiling, length);
}
