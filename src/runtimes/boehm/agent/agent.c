/* The agent for libgc: watches allocations and collections. It declares what it uses of libgc's interface, so
 * that vigil builds without that library.
 *
 * A disclaim procedure sees each dead object before the collector sweeps it up, after finalization, and may
 * keep it for another cycle. So no allocator, watched or not, ever hands out memory that is in quarantine. */
#include "runtimes/boehm/services.h"

enum { KIND_POINTER_FREE, KIND_NORMAL };
enum event { EVENT_START, EVENT_MARK_START, EVENT_RECLAIM_END = 4, EVENT_END, EVENT_PRE_STOP_WORLD };
typedef void event_handler(enum event);

void GC_gcollect(void);
int GC_is_marked(const void *object);
void *GC_base(void *pointer);
size_t GC_get_heap_size(void);
size_t GC_get_free_bytes(void);
AGENT_OPTIONAL int GC_thread_is_registered(void);
AGENT_OPTIONAL void GC_register_disclaim_proc(int kind, int (*keeps)(void *), int mark_from_all);
void __real_GC_init(void);
void __real_GC_set_on_collection_event(event_handler *handler);

static bool has_started, is_ready, tracks_objects;
static unsigned wishes;
static event_handler *programs_handler;
static struct collection_figures figures;

/* --- Collections. --- */

static int keeps_dead_object(void *object)
{
    return vigil_object_is_dead(object);
}

/* The sweep is lazy, but a dead object must be known at once. */
static void find_dead_objects(void)
{
    for (void *object; (object = vigil_next_object());)
        if (!GC_base(object) || !GC_is_marked(object))
            vigil_object_is_dead(object);
}

static void on_event(enum event event)
{
    static bool is_collecting;
    if (programs_handler)
        programs_handler(event);
    if (!is_collecting && (event == EVENT_START || event == EVENT_MARK_START)) {
        is_collecting = true;
        figures.used_before = GC_get_heap_size() - GC_get_free_bytes();
        vigil_collection_begins();
    } else if (is_collecting && event == EVENT_RECLAIM_END) {
        is_collecting = false;
        vigil_pause_ends();
        if (tracks_objects)
            find_dead_objects();
        figures.heap = GC_get_heap_size();
        figures.used_after = figures.heap - GC_get_free_bytes();
        vigil_collection_ends(&figures);
    }
}

AGENT_EXPORT void __wrap_GC_set_on_collection_event(event_handler *handler)
{
    programs_handler = handler;
}

AGENT_EXPORT event_handler *__wrap_GC_get_on_collection_event(void)
{
    return programs_handler;
}

AGENT_EXPORT void __wrap_GC_init(void)
{
    if (!has_started) {
        has_started = true;
        wishes = vigil_wishes();
        __real_GC_set_on_collection_event(on_event);
        tracks_objects = wishes & (WANTS_CHECKS | WANTS_ALLOCATIONS) && GC_register_disclaim_proc;
        for (int kind = KIND_POINTER_FREE; tracks_objects && kind <= KIND_NORMAL; kind++)
            GC_register_disclaim_proc(kind, keeps_dead_object, false);
    }
    enum collection_cause previous = vigil_set_cause(CAUSE_START);
    __real_GC_init();
    vigil_set_cause(previous);
    is_ready = true;
}

#define WRAP_REQUEST(function)                                                                               \
    AGENT_OPTIONAL int __real_##function(void *argument);                                                    \
    AGENT_EXPORT int __wrap_##function(void *argument)                                                       \
    {                                                                                                        \
        enum collection_cause previous = vigil_set_cause(CAUSE_REQUEST);                                     \
        int result = __real_##function(argument);                                                            \
        vigil_set_cause(previous);                                                                           \
        return result;                                                                                       \
    }

WRAP_REQUEST(GC_gcollect)
WRAP_REQUEST(GC_gcollect_and_unmap)
WRAP_REQUEST(GC_try_to_collect)
WRAP_REQUEST(GC_collect_a_little)

AGENT_EXPORT bool vigil_collect(void)
{
    if (!is_ready || (GC_thread_is_registered && !GC_thread_is_registered()))
        return false;
    GC_gcollect();
    return true;
}

/* --- Allocations. --- */

typedef void *allocator(size_t first, size_t second);

/* A copy of the address that the engine left in a register could keep the object alive. */
#define LEAVES_NO_COPY __attribute__((noinline, zero_call_used_regs("all-arg")))

LEAVES_NO_COPY static void *allocate(allocator *real, size_t size, size_t second, bool is_tracked,
                                     const void *caller)
{
    if (vigil_is_inner_call(caller))
        return real(size, second);
    if (!has_started)
        __wrap_GC_init();
    if (wishes & WANTS_ALLOCATIONS && vigil_collection_is_due()) {
        vigil_collect();
        vigil_set_cause(CAUSE_ALLOCATION);
    }
    void *object = real(size, second);
    if (object && is_tracked && tracks_objects)
        vigil_object_allocated(object, size);
    /* Not a tail call, so that an inner call returns here. */
    __asm__ volatile("");
    return object;
}

/* `is_tracked`: the object has one of the two plain kinds, starts at the result, and has that size. */
#define WRAP_ALLOCATOR(function, is_tracked)                                                                 \
    AGENT_OPTIONAL allocator __real_##function;                                                              \
    AGENT_EXPORT void *__wrap_##function(size_t size, size_t second)                                         \
    {                                                                                                        \
        return allocate(__real_##function, size, second, is_tracked, __builtin_return_address(0));           \
    }

WRAP_ALLOCATOR(GC_malloc, true)
WRAP_ALLOCATOR(GC_malloc_atomic, true)
WRAP_ALLOCATOR(GC_malloc_ignore_off_page, true)
WRAP_ALLOCATOR(GC_malloc_atomic_ignore_off_page, true)
WRAP_ALLOCATOR(GC_malloc_kind, (unsigned)second <= KIND_NORMAL)
WRAP_ALLOCATOR(GC_generic_malloc, (unsigned)second <= KIND_NORMAL)
WRAP_ALLOCATOR(GC_gcj_malloc, false)
WRAP_ALLOCATOR(GC_malloc_explicitly_typed, false)

AGENT_OPTIONAL void __real_GC_free(void *object);
AGENT_EXPORT void __wrap_GC_free(void *object)
{
    if (object && tracks_objects)
        vigil_object_freed(object);
    __real_GC_free(object);
}

AGENT_OPTIONAL int GC_get_kind_and_size(const void *object, size_t *size);
AGENT_OPTIONAL void *__real_GC_realloc(void *object, size_t size);
LEAVES_NO_COPY AGENT_EXPORT void *__wrap_GC_realloc(void *object, size_t size)
{
    if (object && tracks_objects)
        vigil_object_freed(object);
    void *moved = __real_GC_realloc(object, size);
    if (moved && tracks_objects && GC_get_kind_and_size && GC_get_kind_and_size(moved, NULL) <= KIND_NORMAL)
        vigil_object_allocated(moved, size);
    return moved;
}

AGENT_OPTIONAL char *__real_GC_strdup(const char *string);
LEAVES_NO_COPY AGENT_EXPORT char *__wrap_GC_strdup(const char *string)
{
    char *copy = __real_GC_strdup(string);
    size_t size = 0;
    while (copy && copy[size++])
        continue;
    if (copy && tracks_objects)
        vigil_object_allocated(copy, size);
    return copy;
}
