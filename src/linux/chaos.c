/* The points are atomic instructions, system calls and collections. A thread's choices depend only on the
 * seed, its number and the stacks at which it has met points. The chance of a delay at a stack falls with the
 * visits to it, so a rare path is nearly always disturbed and a hot loop costs a few delays in all. */
#include "linux/chaos.h"

#include <time.h>

#include "base/log.h"
#include "base/map.h"
#include "base/options.h"
#include "linux/raw.h"
#include "linux/threads.h"
#include "translate/traces.h"

enum {
    SITE_SLOTS = 4096,
    /* A delay is this many nanoseconds, doubled up to so many times. */
    SHORTEST_DELAY = 50000,
    DOUBLINGS = 6,
    /* One thread in this many is starved: its delays are longer. */
    STARVED_SHARE = 3,
    STARVED_DOUBLINGS = 3,
};

static bool has_threads;
static _Atomic uint32_t *visits; /* by thread and stack */

void chaos_init(void)
{
    if (options.chaos < 0)
        return;
    visits = allocate(SITE_SLOTS * sizeof *visits);
    translate_at_atomics = chaos_point;
}

void chaos_note_thread(void)
{
    has_threads = options.chaos >= 0;
}

/* Trace numbers depend on the order of the threads, and most of an address on the layout. */
static uint64_t site_at(guest_addr pc)
{
    enum { FRAMES = 4 };
    size_t count;
    const code_ref *frames = trace_frames(trace_here(pc), &count);
    uint64_t site = 0;
    for (size_t i = 0; i < MIN(count, FRAMES); i++)
        site = hash_word(site + code_ref_address(frames[i]) % PAGE_BYTES);
    return site;
}

void chaos_point(guest_addr pc)
{
    if (!has_threads)
        return;
    uint64_t thread = hash_word(hash_word(options.chaos + 1) + current_thread->id);
    uint64_t site = hash_word(thread ^ site_at(pc));
    uint64_t visit = visits[site % SITE_SLOTS]++;
    uint64_t choice = hash_word(hash_word(site + visit));
    if ((uint32_t)choice % (visit / 2 + 2))
        return;
    unsigned doublings =
        (choice >> 32) % DOUBLINGS + (hash_word(thread) % STARVED_SHARE ? 0 : STARVED_DOUBLINGS);
    KERNEL(SYS_nanosleep, &(struct timespec){.tv_nsec = (long)SHORTEST_DELAY << doublings});
}

void chaos_finish(bool has_failed)
{
    if (options.chaos >= 0 && (has_failed || options.verbosity > 0))
        log_line("Threads were delayed by --chaos=%ld", options.chaos);
}
