/* Sorted address ranges, which may nest or overlap. */
#include <stdlib.h>

#include "symbols/image.h"

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return ORDER_OF(b->end, a->end);
}

void spans_sort(span_list *spans)
{
    ARRAY_SORT(spans, compare_spans);
    uint64_t reach = 0;
    for (size_t i = 0; i < spans->count; i++)
        spans->items[i].reach = reach = MAX(reach, spans->items[i].end);
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t low = FIRST_WHERE(i, spans->count, spans->items[i].start > address);
    while (low-- && spans->items[low].reach > address)
        if (spans->items[low].end > address)
            return &spans->items[low];
    return NULL;
}
