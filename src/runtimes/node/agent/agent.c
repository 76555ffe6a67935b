/* The agent for Node.js: listens to each isolate's code events and collections. It declares what it uses of
 * V8's interface, so that vigil builds without Node's headers. */
#include "runtimes/node/services.h"

enum event_type { CODE_ADDED, CODE_MOVED, CODE_REMOVED, ADD_POSITION, START_POSITIONS, END_POSITIONS };

struct code_event {
    enum event_type type;
    int code_type;
    void *start;
    size_t size;
    void *script, *user_data, *wasm_source;
    union {
        struct {
            const char *chars;
            size_t length;
        } name;
        struct {
            size_t offset, character;
        } position;
        void *new_start;
    };
};

/* Its later fields differ among versions. */
struct heap_statistics {
    size_t total, executable, physical, available, used, rest[27];
};

enum { SCAVENGE = 1, MINOR_MARK_SWEEP = 2, MARK_SWEEP_COMPACT = 4 };
enum { FLAG_FORCED = 1 << 2, FLAG_ALL_GARBAGE = 1 << 4 };
typedef void collection_callback(void *isolate, int type, int flags);

#define V8(name) __asm__("_ZN2v8" name)
#define CALLBACK_AND_TYPE "EPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEES2_"
#define INITIALIZE_PLATFORM "_ZN2v82V818InitializePlatformEPNS_8PlatformE"
#define INITIALIZE_ISOLATE "_ZN2v87Isolate10InitializeEPS0_RKNS0_12CreateParamsE"

const char *v8_version(void) V8("2V810GetVersionEv");
void v8_set_flags(const char *flags) V8("2V818SetFlagsFromStringEPKc");
int script_line(void *script, int character) V8("13UnboundScript13GetLineNumberEi");
void *current_isolate(void) V8("7Isolate13TryGetCurrentEv");
void enter_isolate(void *isolate) V8("7Isolate5EnterEv");
void exit_isolate(void *isolate) V8("7Isolate4ExitEv");
void collect_everything(void *isolate) V8("7Isolate21LowMemoryNotificationEv");
void get_statistics(void *isolate, struct heap_statistics *)
    V8("7Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE");
void add_prologue(void *isolate, collection_callback *, int types)
    V8("7Isolate21AddGCPrologueCallback" CALLBACK_AND_TYPE);
void add_epilogue(void *isolate, collection_callback *, int types)
    V8("7Isolate21AddGCEpilogueCallback" CALLBACK_AND_TYPE);
void set_code_handler(void *isolate, int lists_existing, void (*handler)(const struct code_event *))
    V8("7Isolate22SetJitCodeEventHandlerENS_19JitCodeEventOptionsEPFvPKNS_12JitCodeEventEE");
AGENT_OPTIONAL void list_builtins(void *isolate)
    V8("8internal8Builtins20EmitCodeCreateEventsEPNS0_7IsolateE");
void real_initialize_platform(void *platform) __asm__("__real_" INITIALIZE_PLATFORM);
void real_initialize_isolate(void *isolate, const void *parameters) __asm__("__real_" INITIALIZE_ISOLATE);
AGENT_EXPORT void initialize_platform(void *platform) __asm__("__wrap_" INITIALIZE_PLATFORM);
AGENT_EXPORT void initialize_isolate(void *isolate,
                                     const void *parameters) __asm__("__wrap_" INITIALIZE_ISOLATE);

static void on_code_event(const struct code_event *event)
{
    struct script_position position;
    if (event->type == ADD_POSITION) {
        vigil_position(event->position.offset, (int32_t)event->position.character);
    } else if (event->type == END_POSITIONS) {
        vigil_positions_end(event->start);
    } else if (event->type == CODE_MOVED) {
        vigil_code_moved(event->start, event->new_start);
    } else if (event->type == CODE_ADDED) {
        for (size_t i = 0; event->script && vigil_take_position(event->start, i, &position); i++)
            vigil_code_line(position.offset, script_line(event->script, position.where) + 1);
        vigil_code_added(event->start, event->size, event->name.chars, event->name.length);
    }
}

static void before_collection(void *isolate, int type, int flags)
{
    (void)type;
    struct heap_statistics statistics;
    get_statistics(isolate, &statistics);
    vigil_keep_number(statistics.used);
    if (flags & (FLAG_FORCED | FLAG_ALL_GARBAGE))
        vigil_set_cause(CAUSE_REQUEST);
    vigil_collection_begins();
}

static void after_collection(void *isolate, int type, int flags)
{
    (void)flags;
    vigil_pause_ends();
    struct heap_statistics statistics;
    get_statistics(isolate, &statistics);
    struct collection_figures figures = {
        type != MARK_SWEEP_COMPACT, false, vigil_keep_number(0), statistics.used, 0, statistics.total};
    vigil_collection_ends(&figures);
    vigil_set_cause(CAUSE_ALLOCATION);
}

AGENT_EXPORT bool vigil_collect(void)
{
    void *isolate = current_isolate();
    if (isolate)
        collect_everything(isolate);
    return isolate;
}

/* V8's events have no positions for baseline code, nor for what is inlined. */
void initialize_platform(void *platform)
{
    enum { FIRST_WITH_MAGLEV_INLINING = 12 };
    int major = 0;
    for (const char *digit = v8_version(); *digit >= '0' && *digit <= '9'; digit++)
        major = major * 10 + *digit - '0';
    v8_set_flags("--no-sparkplug --no-turbo-inlining --no-enable-lazy-source-positions --detailed-line-info");
    if (major >= FIRST_WITH_MAGLEV_INLINING)
        v8_set_flags("--no-maglev-inlining");
    real_initialize_platform(platform);
}

void initialize_isolate(void *isolate, const void *parameters)
{
    real_initialize_isolate(isolate, parameters);
    enter_isolate(isolate);
    set_code_handler(isolate, true, on_code_event);
    if (list_builtins)
        list_builtins(isolate);
    exit_isolate(isolate);
    add_prologue(isolate, before_collection, SCAVENGE | MINOR_MARK_SWEEP | MARK_SWEEP_COMPACT);
    add_epilogue(isolate, after_collection, SCAVENGE | MINOR_MARK_SWEEP | MARK_SWEEP_COMPACT);
}
