/* Passes the core's events on to the runtimes that the process has. */
#include <string.h>

#include "base/log.h"
#include "linux/mappings.h"
#include "runtimes/boehm/boehm.h"
#include "runtimes/collections.h"
#include "runtimes/cpython/cpython.h"
#include "runtimes/dotnet/dotnet.h"
#include "runtimes/go/go.h"
#include "runtimes/jit/jit.h"
#include "runtimes/jvm/jvm.h"
#include "runtimes/luajit/luajit.h"
#include "runtimes/monitor.h"
#include "runtimes/mono/mono.h"
#include "runtimes/node/node.h"
#include "runtimes/ruby/ruby.h"
#include "runtimes/runtime.h"
#include "runtimes/sbcl/sbcl.h"
#include "runtimes/steps.h"

/* Ends with NULL. */
static const struct runtime *const runtimes[] = {
    &boehm_runtime, &cpython_runtime, &dotnet_runtime, &go_runtime,   &mono_runtime, &jvm_runtime,
    &node_runtime,  &luajit_runtime,  &ruby_runtime,   &sbcl_runtime, NULL};

static _Atomic unsigned present; /* a bit for each */
PER_THREAD bool thread_is_collecting, next_block_is_small_object;
struct step_source step_source;
struct step_listener step_listener;
PER_THREAD struct quiet_steps quiet_steps;

#define FOR_EACH_PRESENT(runtime)                                                                            \
    for (unsigned rest = present; rest; rest &= rest - 1)                                                    \
        for (const struct runtime *runtime = runtimes[__builtin_ctz(rest)]; runtime; (runtime) = NULL)

static bool interpreted_frames(struct interpreter_walk *walk)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->interpreted_frames && runtime->interpreted_frames(walk))
            return true;
    return false;
}

static uint64_t interpreted_fingerprint(const struct vcpu *thread, size_t room)
{
    uint64_t sum = 0;
    FOR_EACH_PRESENT (runtime)
        if (runtime->interpreted_fingerprint)
            sum += runtime->interpreted_fingerprint(thread, room);
    return sum;
}

static bool all_have_fingerprints(void)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->interpreted_frames && !runtime->interpreted_fingerprint)
            return false;
    return true;
}

static void warn_of_missing_features(const struct runtime *runtime)
{
    const struct {
        const char *option;
        bool is_missed;
    } features[] = {{"--gc-trace", options.gc_trace && runtime->lacks_gc_trace},
                    {"--gc-stress", options.gc_stress && runtime->lacks_gc_stress},
                    {"--gc-at", options.gc_at.count && !runtime->collect}};
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (features[i].is_missed)
            log_line("Warning: %s is not available for %s, and does nothing there.", features[i].option,
                     runtime->name);
}

static void object_loaded(struct object *object)
{
    for (unsigned i = 0; runtimes[i]; i++)
        if (runtimes[i]->recognises(object)) {
            if (!(present & 1U << i))
                warn_of_missing_features(runtimes[i]);
            present |= 1U << i;
            traces_interpreter = interpreted_frames;
            traces_fingerprinter = all_have_fingerprints() ? interpreted_fingerprint : NULL;
            report_is_runtimes_own = runtimes_own_stack;
        }
    collections_note_object(object);
    gdb_jit_note_object(object);
}

static void code_reached(guest_addr pc)
{
    struct mapping mapping;
    if (!generated_at(pc) && mapping_at(pc, &mapping) && mapping.kind != MAPPING_STUBS)
        generated_note_region(mapping.start, mapping.end - mapping.start);
    FOR_EACH_PRESENT (runtime)
        if (runtime->code_reached)
            runtime->code_reached(pc);
}

static void thread_named(const char *name)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->thread_named)
            runtime->thread_named(name);
}

static void after_syscall(const struct syscall *call)
{
    perf_files_after_syscall(call);
    FOR_EACH_PRESENT (runtime)
        if (runtime->after_syscall)
            runtime->after_syscall(call);
}

/* A runtime's own requests work round what Valgrind cannot do, at a cost: Mono's drop its alternate signal
 * stack and hide undefined values. They get the answer that they get natively. */
static bool client_request(const uint64_t words[6], uint64_t *answer)
{
    return serve_naming_request(words, answer) || symbols_role_at(vcpu.cpu.rip) >= ROLE_RUNTIME;
}

static void finish(int fatal_signal)
{
    (void)fatal_signal;
    collections_finish();
}

const struct tool runtime_hooks = {
    .name = "runtimes",
    .object_loaded = object_loaded,
    .code_reached = code_reached,
    .thread_named = thread_named,
    .after_syscall = after_syscall,
    .client_request = client_request,
    .monitor = runtime_commands,
    .finish = finish,
};

bool runtimes_are_present(void)
{
    return present;
}

bool fault_is_null_check(void)
{
    return vcpu.cpu.rip >= PAGE_BYTES && code_is_generated(vcpu.cpu.rip) && vcpu.fault.si_code != SI_KERNEL &&
           (guest_addr)vcpu.fault.si_addr < PAGE_BYTES;
}

bool runtimes_expect_fault(void)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->expects_fault && runtime->expects_fault())
            return true;
    return false;
}

bool runtimes_describe_address(struct error *error, guest_addr address)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->describes_address && runtime->describes_address(error, address))
            return true;
    return false;
}

void runtimes_find_retained(retained_list *found, bool scans_stacks)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->find_retained)
            runtime->find_retained(found, scans_stacks);
}

bool runtimes_point_into_block(trace_id allocated_at)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->points_into_block && runtime->points_into_block(allocated_at))
            return true;
    return false;
}

bool runtimes_keep_block(guest_addr start, size_t size, trace_id allocated_at)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->keeps_block && runtime->keeps_block(start, size, allocated_at))
            return true;
    return false;
}

bool runtimes_can_collect(void)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->collect)
            return true;
    return false;
}

bool runtimes_collect(void)
{
    FOR_EACH_PRESENT (runtime)
        if (runtime->collect && runtime->collect())
            return true;
    return false;
}

static bool is_in(code_ref ref, const char *soname)
{
    const struct object *object = object_of(ref);
    return object && pattern_matches(soname, object_soname(object));
}

/* Code that allocates only because it was asked to. Some replacements lie in no object. */
static bool is_system_code(code_ref ref)
{
    static const char *const sonames[] = {"libc.so*",  "libc.musl*",    "ld-*", "libpthread.so*",
                                          "libdl.so*", "libstdc++.so*", NULL};
    const struct object *object = object_of(ref);
    return !object || any_pattern_matches(sonames, object_soname(object));
}

static bool allocates_for_program(code_ref ref)
{
    const struct generated_code *code = generated_of(ref);
    return code && code->allocates_for_program;
}

/* The index of the frame on whose behalf the innermost ones run, or `count`. */
static size_t responsible_frame(const code_ref *frames, size_t count)
{
    size_t at = 0;
    while (at < count && symbols_role(frames[at]) == ROLE_NATIVE && is_system_code(frames[at]))
        at++;
    return at;
}

bool runtimes_own_stack(trace_id stack)
{
    size_t count;
    const code_ref *frames = trace_frames(present ? stack : 0, &count);
    size_t at = responsible_frame(frames, count);
    /* A stack from deep in dlopen has no room for the caller, which is nearly always the runtime. */
    if (at == count)
        return count > 1 && count >= (size_t)options.num_callers && is_in(frames[1], "ld-*");
    if (symbols_role(frames[at]) < ROLE_RUNTIME)
        return false;
    return !allocates_for_program(frames[at]) && !(at + 1 < count && allocates_for_program(frames[at + 1]));
}
