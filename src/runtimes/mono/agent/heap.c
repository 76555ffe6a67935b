/* Tells the engine of allocations, collections and the deaths of delegates, and collects when asked to. */
#include <stdatomic.h>

#include "runtimes/mono/agent/agent.h"

void __real_mono_gc_collect(int generation);

/* Mono makes one collection at a time. */
static struct collection_figures figures;
static _Atomic size_t bytes_moved;
static bool has_finished_one, is_ending;

static bool is_boehm(void)
{
    return GC_is_marked;
}

const void *name_type(struct mono_class *klass)
{
    const void *type = vigil_type_named(klass, NULL);
    if (type)
        return type;
    char *name = mono_type_get_name(mono_class_get_type(klass));
    type = vigil_type_named(klass, name);
    mono_free(name);
    if (wishes & WANTS_LAYOUTS)
        tell_layout(klass, type);
    return type;
}

/* --- Delegates. Boehm's handles need the lock that it collects under, but its objects do not move. --- */

void watch_delegate(struct mono_object *delegate)
{
    enum { TARGET_WORD = 4 };
    /* The thunk of a static method lasts for ever. */
    if (((void **)delegate)[TARGET_WORD])
        vigil_delegate_passed(is_boehm() ? (uintptr_t)delegate : mono_gchandle_new_weakref(delegate, false),
                              name_type(mono_object_get_class(delegate)));
}

static void find_dead_delegates(void)
{
    bool has_died = false;
    for (uintptr_t handle; (handle = vigil_next_delegate(has_died));) {
        has_died = is_boehm() ? !GC_is_marked((void *)handle) : !mono_gchandle_get_target(handle);
        if (has_died && !is_boehm())
            mono_gchandle_free(handle);
    }
}

/* --- Garbage, whose stale pointers would hide native leaks. --- */

enum { MAX_SECTIONS = 4096, BOEHM_BLOCK_BYTES = 4096 };
static struct section {
    char *start, *end;
} sections[MAX_SECTIONS];
static size_t section_count;

AGENT_OPTIONAL void __real_GC_add_to_heap(char *start, size_t size);
AGENT_EXPORT void __wrap_GC_add_to_heap(char *start, size_t size)
{
    if (section_count < MAX_SECTIONS)
        sections[section_count++] = (struct section){start, start + size};
    __real_GC_add_to_heap(start, size);
}

static void tell_boehm_garbage(void)
{
    for (const struct section *section = sections; section < sections + section_count; section++)
        for (char *at = section->start, *next; at < section->end; at = next) {
            char *object = GC_base(at);
            next = object ? object + GC_size(object) : (char *)((uintptr_t)at | (BOEHM_BLOCK_BYTES - 1)) + 1;
            if (!object || !GC_is_marked(object))
                vigil_garbage(at, next - at);
        }
}

/* SGen clears its older generation as it sweeps, but its nursery only as it reuses it. This is the part of
 * the nursery that a walk has yet to reach. */
static struct section nursery;

/* The nursery is aligned to its size, which is a power of two. */
static void find_nursery(void)
{
    uintptr_t inside = (uintptr_t)mono_string_new(mono_get_root_domain(), "new"), size = 1 << 16;
    while (!mono_gc_get_generation((void *)inside) && !mono_gc_get_generation((void *)(inside ^ size)))
        size *= 2;
    if (!mono_gc_get_generation((void *)inside))
        nursery = (struct section){(char *)(inside & -size), (char *)(inside & -size) + size};
}

static int visit_live_object(struct mono_object *object, struct mono_class *klass, uintptr_t size,
                             uintptr_t count, struct mono_object **references, uintptr_t *offsets, void *sum)
{
    (void)klass, (void)count, (void)references, (void)offsets;
    if (wishes & WANTS_DEATHS)
        vigil_object_survived(object);
    *(size_t *)sum += size;
    char *start = (char *)object;
    if (start >= nursery.start && start < nursery.end) {
        vigil_garbage(nursery.start, start - nursery.start);
        nursery.start = start + size;
    }
    return 0;
}

static void tell_boehm_survivors(void)
{
    for (void *object; (object = vigil_next_known_object());)
        if (GC_base(object) && GC_is_marked(object))
            vigil_object_survived(object);
    vigil_objects_collected(false);
}

/* --- Collections. --- */

static void on_boehm_event(enum gc_event event)
{
    if (event == GC_EVENT_START) {
        figures.used_before = mono_gc_get_heap_size() - GC_get_free_bytes();
        vigil_collection_begins();
    } else if (event == GC_EVENT_PRE_START_WORLD) {
        find_dead_delegates();
        if (wishes & WANTS_DEATHS)
            tell_boehm_survivors();
    } else if (event == GC_EVENT_END) {
        figures.heap = mono_gc_get_heap_size();
        figures.used_after = figures.heap - GC_get_free_bytes();
        if (is_ending)
            tell_boehm_garbage();
        vigil_collection_ends(&figures);
    }
}

static void before_sgen_resumes(void)
{
    vigil_pause_ends();
    find_dead_delegates();
    if (!figures.is_minor && (wishes & (WANTS_SIZES | WANTS_DEATHS) || is_ending))
        mono_gc_walk_heap(0, visit_live_object, &figures.used_after);
    if (!figures.is_minor && nursery.start < nursery.end) {
        vigil_garbage(nursery.start, nursery.end - nursery.start);
        nursery.end = NULL;
    }
    if (wishes & WANTS_DEATHS)
        vigil_objects_collected(figures.is_minor);
}

static void on_sgen_event(enum gc_event event, uint32_t generation)
{
    if (event == GC_EVENT_PRE_STOP_WORLD) {
        figures = (struct collection_figures){.is_minor = true};
        has_finished_one = false;
        vigil_collection_begins();
    } else if (event == GC_EVENT_END) {
        figures.is_minor &= !generation;
        has_finished_one = true;
    } else if (event == GC_EVENT_PRE_START_WORLD && has_finished_one) {
        before_sgen_resumes();
    } else if (event == GC_EVENT_POST_START_WORLD) {
        figures.moved = atomic_exchange(&bytes_moved, 0);
        figures.heap = mono_gc_get_heap_size();
        vigil_collection_ends(has_finished_one ? &figures : NULL);
    }
}

static void on_event(void *context, enum gc_event event, uint32_t generation)
{
    (void)context;
    if (is_boehm())
        on_boehm_event(event);
    else
        on_sgen_event(event, generation);
}

static void on_moves(void *context, struct mono_object *const *pairs, uint64_t count)
{
    (void)context;
    for (size_t i = 1; wishes & WANTS_SIZES && i < count; i += 2)
        bytes_moved += mono_object_get_size(pairs[i]);
    vigil_objects_moved((const void *const *)pairs, count);
}

static void collect(int generation, enum collection_cause cause)
{
    enum collection_cause previous = vigil_set_cause(cause);
    __real_mono_gc_collect(generation);
    vigil_set_cause(previous);
}

AGENT_EXPORT void __wrap_mono_gc_collect(int generation)
{
    collect(generation, CAUSE_REQUEST);
}

/* In native code a thread has promised not to touch the managed heap, and must take that back. */
AGENT_EXPORT bool vigil_collect(void)
{
    if (!program_has_started || !mono_domain_get())
        return false;
    void *mark[2] = {mark};
    void *cookie = mono_threads_enter_gc_unsafe_region ? mono_threads_enter_gc_unsafe_region(mark) : NULL;
    collect(mono_gc_max_generation(), CAUSE_REQUEST);
    if (mono_threads_exit_gc_unsafe_region)
        mono_threads_exit_gc_unsafe_region(cookie, mark);
    return true;
}

static void on_allocation(void *context, struct mono_object *object)
{
    (void)context;
    struct mono_class *klass = mono_object_get_class(object);
    vigil_object_allocated(object, mono_object_get_size(object), name_type(klass),
                           mono_class_is_delegate(klass));
    if (program_has_started && vigil_collection_is_due()) {
        vigil_collect();
        vigil_set_cause(CAUSE_ALLOCATION);
    }
    /* Until now it was on the stack, and so pinned. */
    __asm__ volatile("" : : "m"(object));
}

/* --- The end. --- */

static void on_shutdown(void *context)
{
    (void)context;
    if (wishes & (WANTS_GARBAGE | WANTS_DEATHS) && program_has_started) {
        program_has_started = false;
        if (wishes & WANTS_GARBAGE && !is_boehm())
            find_nursery();
        is_ending = wishes & WANTS_GARBAGE;
        collect(mono_gc_max_generation(), CAUSE_LEAK_CHECK);
        is_ending = false;
    }
    program_has_started = false;
}

/* Mono would now wipe the static fields and the objects that keep the program's native blocks reachable. */
AGENT_OPTIONAL void __real_mono_domain_free(struct mono_domain *domain, int force);
AGENT_EXPORT void __wrap_mono_domain_free(struct mono_domain *domain, int force)
{
    if (!(wishes & WANTS_GARBAGE) || domain != mono_get_root_domain())
        __real_mono_domain_free(domain, force);
}

void watch_heap(struct mono_profiler *profiler)
{
    mono_profiler_set_gc_event_callback(profiler, on_event);
    if (wishes & WANTS_LAYOUTS)
        watch_roots(profiler);
    mono_profiler_set_runtime_shutdown_begin_callback(profiler, on_shutdown);
    if (wishes & (WANTS_ALLOCATIONS | WANTS_SIZES))
        mono_profiler_set_gc_moves_callback(profiler, on_moves);
    if (wishes & WANTS_ALLOCATIONS && mono_profiler_enable_allocations())
        mono_profiler_set_gc_allocation_callback(profiler, on_allocation);
    /* A dead delegate's thunk is then never reused for a live one. */
    if (wishes & WANTS_CHECKS && mini_parse_debug_option)
        mini_parse_debug_option("keep-delegates");
}
