/* The agent for .NET is a profiler. The runtime copies its environment as it starts, and the variables that
 * ask for a profiler are there only for that moment. */
#include "runtimes/dotnet/agent/profiling.h"

/* ICorProfilerCallback11 */
enum {
    INITIALIZE = 3,
    COMPILED = 24,
    SEEKING_PRECOMPILED = 25,
    SOUGHT_PRECOMPILED = 26,
    COLLECTION_STARTED = 73,
    COLLECTION_FINISHED = 75,
    DYNAMIC_METHOD_COMPILED = 93,
    CALLBACK_COUNT = 128,
};
enum { WATCH_COMPILATION = 0x20, WATCH_PRECOMPILED = 0x20000, DISABLE_INLINING = 0x200000 };
enum { HIGH_WATCH_COLLECTIONS = 0x10, MOST_VARIABLES = 4096, MOST_WAITING = 64 };

com_object *profiler_info;

/* --- Code. --- */

/* Precompiled methods that were found, but whose code the runtime had not yet published. */
static _Atomic uintptr_t waiting[MOST_WAITING];

static int32_t announce_waiting(void)
{
    for (_Atomic uintptr_t *slot = waiting; slot < waiting + MOST_WAITING; slot++) {
        uintptr_t function = *slot;
        if (function && announce_function(function, false))
            __atomic_compare_exchange_n((uintptr_t *)slot, &function, 0, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST);
    }
    return 0;
}

static int32_t on_precompiled_sought(void *self, uintptr_t function, int result)
{
    enum { FOUND };
    static _Atomic unsigned next;
    (void)self;
    if (result == FOUND)
        waiting[next++ % MOST_WAITING] = function;
    return 0;
}

static int32_t on_compiled(void *self, uintptr_t function)
{
    (void)self;
    announce_function(function, false);
    return announce_waiting();
}

static int32_t on_dynamic_method_compiled(void *self, uintptr_t function)
{
    (void)self;
    announce_function(function, true);
    return announce_waiting();
}

/* --- Collections. The runtime makes one at a time, but for those in the background. --- */

static struct collection_figures figures;

static size_t measure_heap(void)
{
    enum { MOST_REGIONS = 1024 };
    static struct {
        int generation;
        uintptr_t start;
        size_t used, reserved;
    } regions[MOST_REGIONS];
    uint32_t count = 0;
    size_t used = figures.heap = 0;
    if (COM_CALL(profiler_info, GET_GENERATION_BOUNDS, MOST_REGIONS, &count, regions))
        for (uint32_t i = 0; i < count && i < MOST_REGIONS; i++) {
            used += regions[i].used;
            figures.heap += regions[i].reserved;
        }
    return used;
}

static int32_t on_collection_started(void *self, int generations, const int *is_collected, int is_induced)
{
    enum { OLDEST = 2 };
    (void)self;
    figures.is_minor = generations <= OLDEST || !is_collected[OLDEST];
    figures.used_before = measure_heap();
    vigil_set_cause(is_induced ? CAUSE_REQUEST : CAUSE_ALLOCATION);
    vigil_collection_begins();
    return 0;
}

static int32_t on_collection_finished(void)
{
    vigil_pause_ends();
    figures.used_after = measure_heap();
    vigil_collection_ends(&figures);
    return 0;
}

/* --- Starting. --- */

/* Any library that is already loaded will do, and any class. */
static char requests[][64] = {"CORECLR_ENABLE_PROFILING=1", "CORECLR_PROFILER_PATH=libc.so.6",
                              "CORECLR_PROFILER={76696769-6c00-4000-8000-000000000000}"};
enum { REQUEST_COUNT = sizeof requests / sizeof *requests };
static const char ***environment, **original;

/* The runtime's copy of the environment has these very strings. Without a `=`, one is no variable. */
static void restore_environment(void)
{
    if (original)
        *environment = original;
    original = NULL;
    for (size_t i = 0; i < REQUEST_COUNT; i++) {
        requests[i][0] = '-';
        requests[i][1] = '\0';
    }
}

static int32_t ignore(void)
{
    return 0;
}

static int32_t initialize(void *self, com_object *unknown)
{
    static const struct guid info_9 = {
        0x008170db, 0xf8cc, 0x4796, {0x9a, 0x51, 0xdc, 0x8a, 0xa0, 0xb4, 0x70, 0x12}};
    (void)self;
    restore_environment();
    /* An inlined method would leave no frame. */
    if (COM_CALL(unknown, QUERY_INTERFACE, &info_9, &profiler_info))
        (void)COM_CALL(profiler_info, SET_EVENT_MASKS,
                       WATCH_COMPILATION | WATCH_PRECOMPILED | DISABLE_INLINING,
                       vigil_wishes() & WANTS_SIZES ? HIGH_WATCH_COLLECTIONS : 0);
    return 0;
}

static int32_t query_interface(void *self, const struct guid *interface, void **result)
{
    (void)interface;
    *result = self;
    return 0;
}

static int32_t create_profiler(void *self, void *outer, const struct guid *interface, void **result)
{
    static void *callbacks[CALLBACK_COUNT] = {[QUERY_INTERFACE] = query_interface,
                                              [INITIALIZE] = initialize,
                                              [COMPILED] = on_compiled,
                                              [SEEKING_PRECOMPILED] = announce_waiting,
                                              [SOUGHT_PRECOMPILED] = on_precompiled_sought,
                                              [COLLECTION_STARTED] = on_collection_started,
                                              [COLLECTION_FINISHED] = on_collection_finished,
                                              [DYNAMIC_METHOD_COMPILED] = on_dynamic_method_compiled};
    static void *profiler = callbacks;
    (void)self;
    (void)outer;
    for (size_t i = 0; i < CALLBACK_COUNT; i++)
        if (!callbacks[i])
            callbacks[i] = ignore;
    return query_interface(&profiler, interface, result);
}

static int32_t get_class_object(const struct guid *class, const struct guid *interface, void **result)
{
    static void *const functions[] = {query_interface, ignore, ignore, create_profiler, ignore};
    static const void *factory = functions;
    (void)class;
    return query_interface(&factory, interface, result);
}

int __real_coreclr_initialize(const char *path, const char *name, int count, const char **keys,
                              const char **values, void **host, unsigned *domain);

AGENT_EXPORT int __wrap_coreclr_initialize(const char *path, const char *name, int count, const char **keys,
                                           const char **values, void **host, unsigned *domain)
{
    static const char *variables[MOST_VARIABLES] = {requests[0], requests[1], requests[2]};
    void *(*find)(void *, const char *) = vigil_dlsym();
    environment = find ? find(NULL, "environ") : NULL;
    const char *(*get_variable)(const char *) = find ? find(NULL, "getenv") : NULL;
    original = environment ? *environment : NULL;
    size_t length = 0;
    while (original && original[length])
        length++;
    /* There is room for one profiler, and the user's comes first. */
    if (original && REQUEST_COUNT + length < MOST_VARIABLES && !get_variable("CORECLR_PROFILER")) {
        for (size_t i = 0; i < length; i++)
            ((const char *volatile *)variables)[REQUEST_COUNT + i] = original[i];
        *environment = variables;
        vigil_offer_profiler(get_class_object);
    }
    int status = __real_coreclr_initialize(path, name, count, keys, values, host, domain);
    vigil_offer_profiler(NULL);
    restore_environment();
    return status;
}
