/* Blocks with a span of their own. One that is likely to be used all over is dense: its shadow is written
 * out, in huge pages. Any other is sparse, and costs memory only where it is touched. Any thread may call. */
#pragma once

#include "tools/heap/spans.h"

/* No smaller block is worth a span. */
enum { LEAST_SPARSE = 24 << 10 };

/* `room` is the block's size with its red zones and alignment. */
enum zone large_choose_zone(size_t room, trace_id stack);

/* Finds a span and places the block; `block` is NULL if there is no memory. A sparse block is zeroed and has
 * its shadow. A dense one is still inaccessible. */
struct placed_block large_take(enum zone zone, size_t room, size_t size, size_t alignment, bool is_defined,
                               trace_id stack);

/* Makes the block inaccessible, and puts it into the quarantine. */
void large_free(struct span *span, struct placed_block placed);
