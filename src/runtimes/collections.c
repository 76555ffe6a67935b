#include "runtimes/collections.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "linux/chaos.h"
#include "runtimes/runtime.h"
#include "runtimes/services.h"

#define ALLOCATION_PATTERN "allocation"

/* One --gc-at. */
struct point {
    char *pattern;
    uint64_t only; /* the one arrival that collects; 0 for all */
    bool has_matched, has_collected;
    _Atomic uint64_t arrivals;
};

struct heap_listener heap_listener;

DEFINE_LOCK(lock, RANK_LEAF)
static struct point *points;
static struct map point_of_entry;
static _Atomic uint64_t allocations;
static _Atomic unsigned collection_count;
static const struct collection *_Atomic latest;
/* A concurrent collection starts in one pause and ends in another. */
static _Atomic uint64_t unreported_pause;

static PER_THREAD struct {
    enum collection_cause cause;
    char *forced_by; /* for the next collection */
    struct collection *current;
    uint64_t began_at, pause; /* in nanoseconds */
} own;

/* --- Forcing collections. --- */

static struct point *all_points(void)
{
    if (points || !options.gc_at.count)
        return points;
    points = allocate(options.gc_at.count * sizeof *points);
    for (size_t i = 0; i < options.gc_at.count; i++) {
        char *pattern = points[i].pattern = copy_string(options.gc_at.items[i]);
        char *count = strrchr(pattern, '@');
        if (count) {
            *count = '\0';
            points[i].only = strtoul(count + 1, NULL, 10);
        }
    }
    return points;
}

static bool is_at_allocation(const struct point *point)
{
    return point->only && !strcmp(point->pattern, ALLOCATION_PATTERN);
}

static void set_forced_by(char *name)
{
    free(own.forced_by);
    own.forced_by = name;
}

static bool collection_is_due(struct cpu *cpu)
{
    if (!options.gc_stress && !points)
        return service_returns(cpu, false);
    uint64_t number = ++allocations;
    bool is_due = options.gc_stress && number % options.gc_stress == 0;
    for (size_t i = 0; i < options.gc_at.count; i++)
        if (points[i].only == number && is_at_allocation(&points[i]))
            is_due = points[i].has_collected = true;
    if (is_due)
        set_forced_by(format_string(ALLOCATION_PATTERN "@%lu", number));
    return service_returns(cpu, is_due);
}

/* A managed method may be named without its namespace or type, and a C++ function without its parameters. */
static bool names_function(const char *pattern, const char *name)
{
    char *bare = format_string("%.*s", (int)strcspn(name, "("), name);
    bool matches = pattern_matches(pattern, name) || pattern_matches(pattern, bare);
    for (const char *dot = bare; !matches && (dot = strchr(dot, '.'));)
        matches = pattern_matches(pattern, ++dot);
    free(bare);
    return matches;
}

static bool is_named_by(const struct point *point, guest_addr entry)
{
    size_t count;
    const struct frame *frames = symbols_describe(symbols_ref(entry), &count);
    return frames[count - 1].function && names_function(point->pattern, frames[count - 1].function);
}

static void collect_at_entry(void)
{
    guest_addr entry = vcpu.cpu.rip;
    /* A runtime may hold any lock while it calls out. */
    if (thread_is_collecting || own.forced_by || runtimes_own_stack(trace_here(entry)))
        return;
    lock_take(&lock);
    struct point *first = (struct point *)map_get(&point_of_entry, entry);
    lock_release(&lock);
    for (struct point *point = first; point < points + options.gc_at.count; point++) {
        if (point != first && !is_named_by(point, entry))
            continue;
        uint64_t arrival = ++point->arrivals;
        if (point->only && point->only != arrival)
            continue;
        set_forced_by(format_string("%s@%lu", point->pattern, arrival));
        point->has_collected |= runtimes_collect();
        set_forced_by(NULL);
    }
}

void collections_note_function(const char *name, guest_addr entry)
{
    bool is_watched = false;
    for (size_t i = options.gc_at.count; i-- > 0;) {
        if (is_at_allocation(&points[i]) || !names_function(points[i].pattern, name))
            continue;
        is_watched = points[i].has_matched = true;
        lock_take(&lock);
        map_put(&point_of_entry, entry, (uint64_t)&points[i]);
        lock_release(&lock);
    }
    if (is_watched)
        translate_watch(entry, collect_at_entry);
}

static void note_native_function(const struct function_symbol *function, void *unused)
{
    (void)unused;
    if (function->is_ifunc || symbols_role_at(function->address) != ROLE_NATIVE)
        return;
    collections_note_function(function->name, function->address);
    const char *plain = demangle(function->name);
    if (plain != function->name) {
        collections_note_function(plain, function->address);
        free((char *)plain);
    }
}

void collections_note_object(struct object *object)
{
    if (all_points())
        object_for_each_function(object, note_native_function, NULL);
}

void collections_finish(void)
{
    if (!runtimes_are_present()) {
        if (options.gc_trace || options.gc_stress || options.gc_at.count)
            log_line("Warning: the --gc options did nothing: the program has no collector that vigil knows.");
        return;
    }
    for (size_t i = 0; i < options.gc_at.count; i++) {
        const struct point *point = &points[i];
        if (point->has_collected)
            continue;
        char *cause = is_at_allocation(point) ? format_string("there were %lu allocations", allocations)
                      : point->has_matched    ? format_string("it was entered %lu time%s", point->arrivals,
                                                              plural_s(point->arrivals))
                                           : copy_string("no function of that name was loaded or compiled");
        log_line("Warning: --gc-at=%s forced no collection: %s.", options.gc_at.items[i], cause);
        free(cause);
    }
}

/* --- Collections. --- */

/* Not every pause is a collection, so one is numbered only when it is first needed. */
const struct collection *collection_at_hand(void)
{
    if (own.began_at && !own.current) {
        latest = own.current = allocate(sizeof *own.current);
        *own.current = (struct collection){.number = own.cause == CAUSE_LEAK_CHECK ? 0 : ++collection_count,
                                           .thread = report_thread_number(),
                                           .stack = trace_here(vcpu.cpu.rip),
                                           .forced_by = own.forced_by ? copy_string(own.forced_by) : NULL};
    }
    return own.current ? own.current : latest;
}

void collection_describe(struct error *error, const struct collection *collection, const char *what)
{
    if (collection->forced_by)
        error_note(error, "%s by GC #%u, which --gc-at=%s repeats,", what, collection->number,
                   collection->forced_by);
    else
        error_note(error, "%s by GC #%u", what, collection->number);
    error_stack(error, collection->stack);
}

static void trace_collection(const struct collection *collection, const struct collection_figures *figures,
                             uint64_t pause)
{
    static const char *const causes[] = {[CAUSE_ALLOCATION] = "allocation",
                                         [CAUSE_REQUEST] = "request",
                                         [CAUSE_START] = "start-up",
                                         [CAUSE_LEAK_CHECK] = "leak check"};
    if (figures->is_opaque) {
        log_line("GC #%u: thread %u, pause %lu.%03lu ms", collection->number, collection->thread,
                 pause / 1000000, pause / 1000 % 1000);
        return;
    }
    struct text line = {0};
    text_format(&line, "GC #%u: %s, cause %s%s, thread %u, pause %lu.%03lu ms", collection->number,
                figures->is_minor ? "minor" : "major", collection->forced_by ? "--gc-at=" : "",
                collection->forced_by ? collection->forced_by : causes[own.cause], collection->thread,
                pause / 1000000, pause / 1000 % 1000);
    if (figures->is_minor && !figures->used_before)
        text_format(&line, ", moved %s bytes", WITH_COMMAS(figures->moved));
    else if (figures->used_before)
        text_format(&line, ", in use %s -> %s bytes", WITH_COMMAS(figures->used_before),
                    WITH_COMMAS(figures->used_after));
    else
        text_format(&line, ", in use %s bytes", WITH_COMMAS(figures->used_after));
    log_line("%s, heap %s bytes", line.chars, WITH_COMMAS(figures->heap));
    text_free(&line);
    if (options.verbosity > 1)
        report_stack(collection->stack);
}

static bool collection_begins(struct cpu *cpu)
{
    if (!own.began_at) {
        chaos_point(cpu->rip);
        own.began_at = clock_nanoseconds(CLOCK_MONOTONIC);
    }
    thread_is_collecting = true;
    return service_returns(cpu, 0);
}

static bool pause_ends(struct cpu *cpu)
{
    if (own.began_at && !own.pause)
        own.pause = clock_nanoseconds(CLOCK_MONOTONIC) - own.began_at;
    return service_returns(cpu, 0);
}

static bool collection_ends(struct cpu *cpu)
{
    const struct collection_figures *figures = guest_pointer(cpu->gpr[RDI]);
    pause_ends(cpu);
    if (!figures) {
        unreported_pause += own.pause;
    } else if (own.began_at) {
        const struct collection *collection = collection_at_hand();
        uint64_t earlier = figures->is_minor ? 0 : atomic_exchange(&unreported_pause, 0);
        if (options.gc_trace && own.cause != CAUSE_LEAK_CHECK)
            trace_collection(collection, figures, own.pause + earlier);
    }
    own.current = NULL;
    own.began_at = own.pause = 0;
    thread_is_collecting = false;
    chaos_point(cpu->rip);
    return true;
}

static bool set_cause(struct cpu *cpu)
{
    enum collection_cause previous = own.cause;
    own.cause = (uint32_t)cpu->gpr[RDI];
    if (own.cause == CAUSE_ALLOCATION)
        set_forced_by(NULL);
    return service_returns(cpu, previous);
}

static bool give_wishes(struct cpu *cpu)
{
    bool counts = options.gc_stress || options.gc_at.count || heap_listener.allocated;
    return service_returns(cpu, (counts ? WANTS_ALLOCATIONS : 0) | (options.gc_trace ? WANTS_SIZES : 0) |
                                    (heap_listener.set_accessible ? WANTS_CHECKS : 0) |
                                    (heap_listener.follows_every_death ? WANTS_DEATHS : 0) |
                                    (heap_listener.asks_what_is_retained ? WANTS_LAYOUTS : 0) |
                                    (heap_listener.garbage ? WANTS_GARBAGE : 0));
}

static bool note_garbage(struct cpu *cpu)
{
    heap_listener.garbage(cpu->gpr[RDI], cpu->gpr[RSI]);
    return true;
}

const struct agent_service collection_services[] = {
    {"vigil_wishes", give_wishes},
    {"vigil_collection_is_due", collection_is_due},
    {"vigil_set_cause", set_cause},
    {"vigil_collection_begins", collection_begins},
    {"vigil_collection_ends", collection_ends},
    {"vigil_pause_ends", pause_ends},
    {"vigil_garbage", note_garbage},
};
const size_t collection_service_count = COUNT_OF(collection_services);
