/* The profile: what each site holds, the exact peak, and the snapshots.
 *
 * An event is any number of gains and losses between profile_begin and profile_end, which hold the profile's
 * lock. Nothing sees the sums in between. Any thread may call. */
#pragma once

#include "base/options.h"
#include "tools/massif/sites.h"

struct holding {
    trace_id site;
    uint64_t bytes;
};
typedef ARRAY(struct holding) holding_list;

enum snapshot_kind { SNAPSHOT_EMPTY, SNAPSHOT_DETAILED, SNAPSHOT_PEAK };

struct snapshot {
    struct moment moment;
    uint64_t event;
    enum snapshot_kind kind;
    holding_list holdings;
};
typedef ARRAY(struct snapshot) snapshot_list;

struct profile {
    struct moment now, peak;
    uint64_t peak_number; /* how many times a new one was reached */
    uint64_t events, peak_event;
    uint64_t last_total, peak_total, next_snapshot_time, instructions;
};
extern struct profile profile;

struct profiled_thread {
    const struct meter *meter;
    uint64_t instructions; /* those that the profile has counted */
    guest_addr stack_base;
    size_t stack_bytes;
    guest_addr newest_block; /* freeing this one makes it a temporary */
};
extern PER_THREAD struct profiled_thread profiled_thread;

static inline uint64_t moment_total(const struct moment *moment)
{
    return moment->heap + moment->extra + moment->stacks;
}

void profile_init(void);
void profile_begin(void);
void profile_end(void);
/* Ends what turned out to be no event. */
void profile_cancel(void);
/* With the other threads stopped: brings the time up to date. */
void profile_finish(void);

void profile_thread_started(void);
/* For the calling thread, a stopped one, or one that a fork left behind. */
void profile_count_instructions(struct profiled_thread *thread);
void profile_thread_ended(struct profiled_thread *thread);

/* Within an event: the present state. The caller frees the holdings. */
struct snapshot profile_snapshot(enum snapshot_kind kind);
/* Within an event: the snapshots so far, with the peak and the present, in order. The caller frees the list,
 * whose holdings last until the next event. */
snapshot_list profile_snapshots(void);

static inline uint64_t bytes_at_peak(const struct site *site)
{
    return site->peak_number == profile.peak_number ? site->bytes_at_peak : site->bytes;
}

static inline struct site *site_to_change(trace_id id)
{
    struct site *site = &sites[id];
    site->bytes_at_peak = bytes_at_peak(site);
    site->peak_number = profile.peak_number;
    return site;
}

/* Has the event's end note when the site held the most. */
void profile_note_most(trace_id id);

/* A site of 0 is an ignored one. `start` tells blocks apart. */
static inline void profile_gain(trace_id id, guest_addr start, size_t bytes, size_t extra)
{
    if (UNLIKELY(!id))
        return;
    struct site *site = site_to_change(id);
    site->bytes += bytes;
    site->blocks++;
    site->allocations++;
    site->allocated_bytes += bytes;
    if (site->bytes > site->most_bytes) {
        site->most_bytes = site->bytes;
        if (UNLIKELY(!options.threshold))
            profile_note_most(id);
    }
    profile.now.heap += bytes;
    profile.now.extra += extra;
    profiled_thread.newest_block = start;
}

static inline void profile_lose(trace_id id, guest_addr start, size_t bytes, size_t extra)
{
    if (UNLIKELY(!id))
        return;
    struct site *site = site_to_change(id);
    site->bytes -= bytes;
    site->blocks--;
    site->temporaries += start == profiled_thread.newest_block;
    profile.now.heap -= bytes;
    profile.now.extra -= extra;
}
