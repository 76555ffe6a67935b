#include "tools/massif/profile.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/lock.h"
#include "linux/threads.h"
#include "tools/x86/meter.h"

struct profile profile;
PER_THREAD struct profiled_thread profiled_thread;

DEFINE_LOCK(lock, RANK_TOOL)
static snapshot_list snapshots;
static uint64_t snapshot_interval, start_milliseconds;
static long since_detailed;
static site_list at_their_most;

static uint64_t milliseconds(void)
{
    return clock_nanoseconds(CLOCK_MONOTONIC) / 1000000;
}

/* --- Snapshots. --- */

struct snapshot profile_snapshot(enum snapshot_kind kind)
{
    bool is_peak = kind == SNAPSHOT_PEAK;
    struct snapshot snapshot = {.moment = is_peak ? profile.peak : profile.now,
                                .event = is_peak ? profile.peak_event : profile.events,
                                .kind = kind};
    for (size_t i = 0; kind != SNAPSHOT_EMPTY && i < all_sites.count; i++) {
        const struct site *site = &sites[all_sites.items[i]];
        struct holding holding = {all_sites.items[i], is_peak ? bytes_at_peak(site) : site->bytes};
        if (holding.bytes)
            ARRAY_PUSH(&snapshot.holdings, holding);
    }
    return snapshot;
}

/* The gap that dropping the snapshot would leave. A detailed one is worth more. */
static uint64_t worth(const struct snapshot *snapshot)
{
    return (snapshot[1].moment.time - snapshot[-1].moment.time + 1) * (snapshot->kind ? 2 : 1);
}

static void drop_half(void)
{
    for (size_t wanted = snapshots.count / 2; snapshots.count > wanted; snapshots.count--) {
        struct snapshot *least = snapshots.items + 1, *last = snapshots.items + snapshots.count - 1;
        for (struct snapshot *other = least; other < last; other++)
            if (worth(other) < worth(least))
                least = other;
        free(least->holdings.items);
        memmove(least, least + 1, (last - least) * sizeof *least);
    }
    snapshot_interval = MAX(profile.now.time / options.max_snapshots, 1);
}

static enum snapshot_kind next_kind(void)
{
    return since_detailed + 1 >= options.detailed_freq ? SNAPSHOT_DETAILED : SNAPSHOT_EMPTY;
}

static __attribute__((noinline)) void take_snapshot(void)
{
    enum { PEAK_AND_END = 2 };
    enum snapshot_kind kind = next_kind();
    since_detailed = kind == SNAPSHOT_DETAILED ? 0 : since_detailed + 1;
    ARRAY_PUSH(&snapshots, profile_snapshot(kind));
    if (snapshots.count + PEAK_AND_END > (size_t)options.max_snapshots)
        drop_half();
    profile.next_snapshot_time = profile.now.time + snapshot_interval;
}

snapshot_list profile_snapshots(void)
{
    static struct snapshot peak, end;
    free(peak.holdings.items);
    free(end.holdings.items);
    peak = profile_snapshot(SNAPSHOT_PEAK);
    end = profile_snapshot(next_kind());
    snapshot_list all = {0};
    for (size_t i = 0; i < snapshots.count; i++) {
        const struct snapshot *snapshot = &snapshots.items[i];
        ARRAY_PUSH(&all, *snapshot);
        if (snapshot->event <= peak.event && (i + 1 == snapshots.count || snapshot[1].event > peak.event))
            ARRAY_PUSH(&all, peak);
    }
    if (all.count && memcmp(&all.items[all.count - 1].moment, &end.moment, sizeof end.moment) != 0)
        ARRAY_PUSH(&all, end);
    return all;
}

/* --- Stacks. --- */

/* The thread is next heard of when its stack has changed by a visible amount, or makes a new peak. */
static __attribute__((noinline)) void measure_stack(void)
{
    enum { LEAST_STEP = 256, STEPS_PER_PEAK = 128 };
    struct profiled_thread *thread = &profiled_thread;
    guest_addr sp = vcpu.cpu.gpr[RSP];
    size_t step = MAX(profile.peak_total / STEPS_PER_PEAK, LEAST_STEP), room = step;
    if (sp >= vcpu.stack_low && sp <= vcpu.stack_high) {
        size_t bytes = thread->stack_base - MIN(sp, thread->stack_base);
        profile.now.stacks += bytes - thread->stack_bytes;
        thread->stack_bytes = bytes;
        room = profile.peak_total - MIN(profile.peak_total, moment_total(&profile.now));
    }
    meter.lowest_sp = sp - MIN(step, room);
    meter.highest_sp = sp + step;
}

/* --- Events. --- */

void profile_init(void)
{
    start_milliseconds = milliseconds();
    take_snapshot();
}

void profile_begin(void)
{
    lock_take(&lock);
}

void profile_cancel(void)
{
    lock_release(&lock);
}

void profile_note_most(trace_id id)
{
    ARRAY_PUSH(&at_their_most, id);
}

void profile_count_instructions(struct profiled_thread *thread)
{
    uint64_t instructions = meter_instructions(thread->meter);
    profile.instructions += instructions - thread->instructions;
    thread->instructions = instructions;
}

static inline void read_clock(uint64_t total)
{
    if (LIKELY(options.time_unit == TIME_INSTRUCTIONS)) {
        profile_count_instructions(&profiled_thread);
        profile.now.time = profile.instructions;
    } else if (options.time_unit == TIME_BYTES) {
        profile.now.time += MAX(total, profile.last_total) - MIN(total, profile.last_total);
        profile.last_total = total;
    } else {
        profile.now.time = milliseconds() - start_milliseconds;
    }
}

static void count_instructions(struct thread *thread, void *unused)
{
    (void)unused;
    if (thread->tool_state)
        profile_count_instructions(thread->tool_state);
}

void profile_finish(void)
{
    threads_for_each(count_instructions, NULL);
    read_clock(moment_total(&profile.now));
}

void profile_end(void)
{
    if (UNLIKELY(options.stacks) && profiled_thread.stack_base)
        measure_stack();
    uint64_t total = moment_total(&profile.now);
    read_clock(total);
    profile.events++;
    if (total > profile.peak_total) {
        profile.peak = profile.now;
        profile.peak_total = total;
        profile.peak_event = profile.events;
        profile.peak_number++;
    }
    while (UNLIKELY(at_their_most.count))
        sites[at_their_most.items[--at_their_most.count]].when_most = profile.now;
    if (UNLIKELY(profile.now.time >= profile.next_snapshot_time))
        take_snapshot();
    lock_release(&lock);
}

/* --- Threads. --- */

void profile_thread_started(void)
{
    profiled_thread = (struct profiled_thread){.meter = &meter, .instructions = meter_instructions(&meter)};
    bool is_measured = options.stacks && !current_thread->is_sharer;
    profiled_thread.stack_base = is_measured ? vcpu.cpu.gpr[RSP] : 0;
    meter.lowest_sp = profiled_thread.stack_base;
    meter.highest_sp = UINT64_MAX;
}

void profile_thread_ended(struct profiled_thread *thread)
{
    profile_begin();
    profile_count_instructions(thread);
    profile.now.stacks -= thread->stack_bytes;
    thread->stack_bytes = thread->stack_base = 0;
    if (options.stacks)
        profile_end();
    else
        profile_cancel();
}
