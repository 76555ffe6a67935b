/* The points are atomic instructions, system calls, collections, and the functions that a runtime names. A
 * site is a point with its callers. The seed picks the sites at which threads pause. They are the same for
 * all threads, so that several gather in one window between two critical sections. Some seeds also starve
 * threads. The chance of a pause falls with a thread's visits, so a hot loop costs only a few. */
#include "linux/chaos.h"

#include <string.h>
#include <time.h>

#include "base/log.h"
#include "base/map.h"
#include "base/options.h"
#include "linux/mappings.h"
#include "linux/raw.h"
#include "linux/threads.h"
#include "symbols/generated.h"
#include "translate/traces.h"

enum {
    SITE_FRAMES = 4,
    VISIT_SLOTS = 1 << 16,
    /* In nanoseconds; each site adds up to as much again. Longer than the scheduler keeps a thread waiting.
     */
    PAUSE = 6000000,
    /* One site in this many has no pauses, one seed in this many starves, and then one thread in this many.
     */
    FREE_SITE_SHARE = 5,
    STARVING_SEED_SHARE = 4,
    STARVED_THREAD_SHARE = 2,
    STARVED_FACTOR = 8,
};

static bool has_threads;
static _Atomic uint32_t *visits;            /* by thread and site */
static const struct object *thread_library; /* NULL in a static program */
static guest_addr creation_start, creation_end;

void chaos_init(void)
{
    if (options.chaos < 0)
        return;
    visits = allocate(VISIT_SLOTS * sizeof *visits);
    translate_at_atomics = chaos_point;
}

static void note_if_creation(const struct function_symbol *function, void *object)
{
    if (!strcmp(function->name, "pthread_create")) {
        thread_library = *object_soname(object) ? object : NULL;
        creation_start = function->address;
        creation_end = function->address + function->size;
    }
}

void chaos_note_object(struct object *object)
{
    if (options.chaos >= 0)
        object_for_each_function(object, note_if_creation, object);
}

void chaos_note_thread(void)
{
    has_threads = options.chaos >= 0;
}

static bool seed_starves(void)
{
    return options.chaos % STARVING_SEED_SHARE == STARVING_SEED_SHARE - 1;
}

/* A hash that does not depend on where code was loaded; or 0 for no site. The inner workings of a runtime or
 * the loader are none, and pauses in making threads would only keep those apart. */
static uint64_t site_at(guest_addr pc)
{
    size_t count;
    const code_ref *frames = trace_frames(trace_here(pc), &count);
    uint64_t site = hash_word(options.chaos + 1);
    bool is_managed = false, is_thread_start = count <= SITE_FRAMES;
    for (size_t i = 0; i < MIN(count, SITE_FRAMES); i++) {
        guest_addr address = code_ref_address(frames[i]);
        enum code_role role = symbols_role(frames[i]);
        is_managed |= role == ROLE_MANAGED;
        const struct object *object = object_of(frames[i]);
        if ((role >= ROLE_RUNTIME && !is_managed) ||
            (object && starts_with(object_soname(object), "ld-linux")) ||
            (address >= creation_start && address < creation_end && !seed_starves()))
            return 0;
        is_thread_start &= object && object == thread_library;
        const struct generated_code *code = generated_of(frames[i]);
        site = hash_word(site + (code && code->place ? address - code->start : address % PAGE_BYTES));
    }
    return is_thread_start && !seed_starves() ? 0 : hash_word(site);
}

void chaos_point(guest_addr pc)
{
    uint64_t site = has_threads ? site_at(pc) : 0;
    if (!site || site % FREE_SITE_SHARE == 0)
        return;
    uint64_t visit = visits[hash_word(site + current_thread->id) % VISIT_SLOTS]++;
    if (hash_word(hash_word(site + visit)) % (visit + 1))
        return;
    long pause = PAUSE + (long)((site >> 32) % PAUSE);
    if (seed_starves()) {
        uint64_t thread = hash_word(hash_word(options.chaos) + current_thread->id);
        pause = (thread >> 32) % STARVED_THREAD_SHARE ? pause / STARVED_FACTOR : pause * STARVED_FACTOR;
    }
    KERNEL(SYS_nanosleep, &(struct timespec){.tv_nsec = pause});
}

static void at_return(void)
{
    chaos_point(vcpu.cpu.rip);
}

static void at_entry(void)
{
    guest_addr return_address;
    if (guest_read(&return_address, vcpu.cpu.gpr[RSP], sizeof return_address))
        translate_watch(return_address, at_return);
    chaos_point(vcpu.cpu.rip);
}

void chaos_note_function(guest_addr entry)
{
    if (options.chaos >= 0)
        translate_watch(entry, at_entry);
}

void chaos_finish(bool has_failed)
{
    if (options.chaos >= 0 && (has_failed || options.verbosity > 0))
        log_line("Threads were delayed by --chaos=%ld", options.chaos);
}
