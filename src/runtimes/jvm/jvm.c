/* Recognises HotSpot, and enters its code in the JIT code map as that is first run. */
#include "runtimes/jvm/jvm.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "linux/peek.h"
#include "linux/threads.h"
#include "runtimes/agent.h"
#include "runtimes/jvm/frames.h"
#include "runtimes/jvm/structures.h"

AGENT_IMAGE(jvm);

static struct object *library;
static char *library_folder; /* the JDK's lib/ */
static _Atomic bool is_understood;
static guest_addr collect_function;

static bool starting(struct cpu *cpu)
{
    const char *missing = hotspot_read_facts(library);
    if (missing)
        log_line(
            "This version of HotSpot is not known to vigil, which will not name Java frames: %s has no %s.",
            object_path(library), missing);
    is_understood = !missing;
    return service_returns(cpu, 0);
}

static const struct agent_service services[] = {{"vigil_jvm_starting", starting}};
static const struct agent agent = {"HotSpot", jvm_agent_image, services, COUNT_OF(services)};

/* What these give to native code is that code's to release. */
static void mark_if_allocator(const struct function_symbol *function, void *unused)
{
    (void)unused;
    if (starts_with(function->name, "jni_Get") &&
        (strstr(function->name, "Chars") || strstr(function->name, "Elements")))
        generated_add(&(struct generated_code){.start = function->address,
                                               .size = function->size,
                                               .role = ROLE_RUNTIME,
                                               .allocates_for_program = true});
}

static void start(struct object *object)
{
    library = object;
    /* It lies in lib/server/. */
    char *folder = copy_string(object_path(object));
    for (int level = 0; level < 2 && strrchr(folder, '/'); level++)
        *strrchr(folder, '/') = '\0';
    library_folder = format_string("%s/", folder);
    free(folder);
    object_for_each_function(object, mark_if_allocator, NULL);
    collect_function = agent_load_collector(&agent, object);
}

static bool recognises(struct object *object)
{
    const char *soname = object_soname(object);
    if (!library && !strcmp(soname, "libjvm.so") && object_symbol(object, "gHotSpotVMStructs"))
        start(object);
    bool is_launcher = !strcmp(soname, "libjli.so");
    if (object == library || is_launcher || (library && starts_with(object_path(object), library_folder)))
        object_set_role(object, ROLE_RUNTIME);
    return library;
}

/* A method has its name for profiles. In a stack, all of this code gives way to what java_frames finds. */
static void code_reached(guest_addr pc)
{
    struct blob blob = is_understood ? blob_at(pc) : (struct blob){0};
    if (!blob.kind)
        return;
    const struct source_place *place =
        blob.kind == BLOB_METHOD ? scope_place((struct scope){blob.method, 0}) : NULL;
    if (!place) {
        static const struct source_place *_Atomic unnamed[BLOB_NATIVE_WRAPPER + 1];
        if (!unnamed[blob.kind])
            unnamed[blob.kind] = place_intern((struct source_place){
                .function = blob.kind == BLOB_INTERPRETER ? "(Java interpreter)" : "(HotSpot stub)"});
        place = unnamed[blob.kind];
    }
    const struct generated_code *known = generated_at(pc);
    if (!known || known->start != blob.code || known->size != blob.end - blob.code || known->place != place)
        generated_add(&(struct generated_code){
            .start = blob.code, .size = blob.end - blob.code, .role = ROLE_INTERPRETER, .place = place});
}

static bool interpreted_frames(struct interpreter_walk *walk)
{
    return is_understood && java_frames(walk);
}

/* JVMTI may be called only from native code. */
static bool collect(void)
{
    enum { THREAD_IN_NATIVE = 4 };
    guest_addr thread = is_understood ? java_thread_at(vcpu.cpu.gpr[RSP]) : 0;
    return thread && peek32(thread + hotspot.thread_state) == THREAD_IN_NATIVE &&
           symbols_role_at(vcpu.cpu.rip) != ROLE_INTERPRETER && agent_collect(collect_function);
}

const struct runtime jvm_runtime = {.name = "HotSpot",
                                    .recognises = recognises,
                                    .interpreted_frames = interpreted_frames,
                                    .expects_fault = fault_is_null_check,
                                    .collect = collect,
                                    .code_reached = code_reached};
