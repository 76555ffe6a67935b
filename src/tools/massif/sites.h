/* Allocation sites. A site is a stack less its allocation functions and cut to --depth, and is known by the
 * first trace that led to it. Callers hold the profile's lock, or have stopped the other threads. */
#pragma once

#include "translate/traces.h"

/* The sums at one time. */
struct moment {
    uint64_t time, heap, extra, stacks;
};

struct site {
    trace_id same_as; /* the site that this trace leads to; 0 until it is seen */
    /* Where it starts in its trace, and among the calls inlined there; and how many frames follow. */
    uint16_t first_frame, first_inlined, depth;
    uint64_t bytes, blocks, most_bytes;
    uint64_t allocations, allocated_bytes, temporaries;
    /* What it held at the peak of that number, saved when it first changed afterwards. */
    uint64_t peak_number, bytes_at_peak;
    struct moment when_most; /* kept under --threshold=0 only */
};

/* Indexed by trace. */
extern struct site *sites;
typedef ARRAY(trace_id) site_list;
extern site_list all_sites;

/* Sets --num-callers to what sites need. */
void sites_init(void);

trace_id site_find(trace_id trace);

/* 0 if --ignore-fn covers it. */
static inline trace_id site_of(trace_id trace)
{
    return LIKELY(sites[trace].same_as == trace) ? trace : site_find(trace);
}

static inline const code_ref *site_frames(trace_id site)
{
    return trace_frames(site, &(size_t){0}) + sites[site].first_frame;
}
