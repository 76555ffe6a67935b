/* Sorted address ranges, which may nest or overlap. */
#include <stdlib.h>

#include "symbols/image.h"

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

void spans_sort(span_list *spans)
{
    if (spans->count)
        qsort(spans->items, spans->count, sizeof *spans->items, compare_spans);
    uint64_t reach = 0;
    for (size_t i = 0; i < spans->count; i++)
        spans->items[i].reach = reach = MAX(reach, spans->items[i].end);
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- && spans->items[low].reach > address)
        if (spans->items[low].end > address)
            return &spans->items[low];
    return NULL;
}
