/* The agent for HotSpot: watches and forces collections through JVMTI. It declares what it uses of that
 * interface, so that vigil builds without a JDK. */
#include "runtimes/jvm/services.h"

/* JNI and JVMTI objects point to tables of functions. The numbers are the specifications'. */
typedef int (*const *interface)(void *self, uint64_t first, uint64_t second, uint64_t third);
enum { JNI_GET_ENV = 6 };
enum { SET_EVENT_MODE = 2, FORCE_COLLECTION = 108, SET_CALLBACKS = 122, ADD_CAPABILITIES = 142 };
enum { SET_SAMPLING_INTERVAL = 156 };
enum event { FIRST_EVENT = 50, COLLECTION_START = 81, COLLECTION_FINISH, SAMPLED_ALLOCATION = 86 };
enum { CAN_SEE_COLLECTIONS = 31, CAN_SAMPLE_ALLOCATIONS = 43, JVMTI_VERSION_11 = 0x300b0000 };

int __real_JNI_CreateJavaVM(interface **vm, void **environment, void *arguments);

static interface *jvmti;

/* JVMTI numbers its functions from 1. */
static bool call_jvmti(unsigned function, uint64_t first, uint64_t second)
{
    return jvmti && (*jvmti)[function - 1](jvmti, first, second, 0) == 0;
}

static bool enable(enum event event, unsigned capability)
{
    uint64_t capabilities[2] = {1UL << capability, 0};
    return call_jvmti(ADD_CAPABILITIES, (uint64_t)capabilities, 0) && call_jvmti(SET_EVENT_MODE, true, event);
}

AGENT_EXPORT bool vigil_collect(void)
{
    return call_jvmti(FORCE_COLLECTION, 0, 0);
}

static void on_collection_start(void)
{
    vigil_collection_begins();
}

static void on_collection_finish(void)
{
    static const struct collection_figures figures = {.is_opaque = true};
    vigil_collection_ends(&figures);
}

static void on_allocation(void)
{
    if (vigil_collection_is_due()) {
        vigil_collect();
        vigil_set_cause(CAUSE_ALLOCATION);
    }
}

AGENT_EXPORT int __wrap_JNI_CreateJavaVM(interface **vm, void **environment, void *arguments)
{
    static void (*const callbacks[])(void) = {[COLLECTION_START - FIRST_EVENT] = on_collection_start,
                                              [COLLECTION_FINISH - FIRST_EVENT] = on_collection_finish,
                                              [SAMPLED_ALLOCATION - FIRST_EVENT] = on_allocation};
    vigil_jvm_starting();
    int status = __real_JNI_CreateJavaVM(vm, environment, arguments);
    if (status || (**vm)[JNI_GET_ENV](*vm, (uint64_t)&jvmti, JVMTI_VERSION_11, 0))
        return status;
    call_jvmti(SET_CALLBACKS, (uint64_t)callbacks, sizeof callbacks);
    enable(COLLECTION_START, CAN_SEE_COLLECTIONS);
    enable(COLLECTION_FINISH, CAN_SEE_COLLECTIONS);
    if (vigil_wishes() & WANTS_ALLOCATIONS && enable(SAMPLED_ALLOCATION, CAN_SAMPLE_ALLOCATIONS))
        call_jvmti(SET_SAMPLING_INTERVAL, 0, 0);
    return status;
}
