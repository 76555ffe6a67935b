/* The engine's side: recognises Mono, and enters what its agent tells in the JIT code map. */
#include "runtimes/mono/mono.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/chaos.h"
#include "linux/threads.h"
#include "runtimes/mono/delegates.h"
#include "runtimes/mono/names.h"
#include "runtimes/mono/objects.h"
#include "runtimes/mono/retention.h"
#include "runtimes/mono/services.h"
#include "runtimes/runtime.h"

#define WRAPPER "(wrapper "
#define TO_NATIVE WRAPPER "managed-to-native) "
#define MARSHAL "System.Runtime.InteropServices.Marshal:"

AGENT_IMAGE(mono);

/* What these allocate is the program's to free. */
static const char *const managed_allocators[] = {TO_NATIVE MARSHAL "*Alloc*", TO_NATIVE MARSHAL "StringTo*",
                                                 TO_NATIVE MARSHAL "BufferToBSTR", NULL};
static const char *const native_allocators[] = {"mono_string_to_utf8", "mono_string_to_utf8_checked",
                                                "mono_string_to_utf16", "mono_string_to_utf32", NULL};
static const char *const delegate_marshallers[] = {TO_NATIVE "*__icall_wrapper_mono_delegate_to_ftnptr",
                                                   TO_NATIVE MARSHAL "GetFunctionPointerForDelegateInternal",
                                                   NULL};
static const char *const synchronisers[] = {TO_NATIVE "*__icall_wrapper_mono_monitor_enter*",
                                            TO_NATIVE "System.Threading.Monitor:*",
                                            TO_NATIVE "System.Threading.WaitHandle:*",
                                            TO_NATIVE "System.Threading.NativeEventCalls:*",
                                            TO_NATIVE "System.Threading.Mutex:*",
                                            TO_NATIVE "System.Threading.Semaphore:*",
                                            NULL};
static const char *const runtime_files[] = {"mono",     "mono-sgen*",          "mono-boehm*",
                                            "libmono*", "libMonoPosixHelper*", NULL};

DEFINE_LOCK(lock, RANK_LEAF)
static struct map type_names; /* by class */
static guest_addr collect_function;

/* --- Code. --- */

/* Of the method that this thread is about to announce. Their places have no function yet. */
static PER_THREAD ARRAY(struct code_line) lines;

static bool method_line(struct cpu *cpu)
{
    enum { HIDDEN_LINE = 0xfeefee };
    uint32_t line = cpu->gpr[RDX];
    if (!line || line == HIDDEN_LINE)
        return true;
    char *path = copy_string(guest_pointer(cpu->gpr[RSI]));
    /* An assembly may have been built on Windows. */
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    struct code_line added = {cpu->gpr[RDI], place_intern((struct source_place){.path = path, .line = line})};
    free(path);
    /* They are nearly sorted. Of those at one offset the last has the code. */
    ARRAY_PUSH(&lines, added);
    size_t at = lines.count - 1;
    for (; at && lines.items[at - 1].offset > added.offset; at--)
        lines.items[at] = lines.items[at - 1];
    lines.items[at] = added;
    return true;
}

/* The name of the method that a wrapper stands for in a stack, or NULL if it is to be folded away. The
 * wrapper of an internal call is all there is of that method. */
static const char *shown_name(const struct mono_method_code *method)
{
    const char *name = method->name;
    if (!starts_with(name, WRAPPER))
        return name;
    bool is_internal_call = method->is_in_corlib && starts_with(name, TO_NATIVE) && !strstr(name, "__icall_");
    return is_internal_call || starts_with(name, WRAPPER "dynamic-method) ") ? strchr(name, ')') + 2 : NULL;
}

static void enter_method(const struct mono_method_code *method)
{
    const char *shown = shown_name(method);
    char *name = mono_plain_name(shown ? shown : method->name);
    struct source_place place = {.function = name, .module = method->assembly};
    const struct source_place *whole = place_intern(place);
    for (size_t i = 0; i < lines.count; i++) {
        place.path = lines.items[i].place->path;
        place.line = lines.items[i].place->line;
        lines.items[i].place = place_intern(place);
    }
    generated_add(&(struct generated_code){
        .start = (guest_addr)method->start,
        .size = method->size,
        .role = shown ? ROLE_MANAGED : ROLE_STUB,
        .allocates_for_program = any_pattern_matches(managed_allocators, method->name),
        .place = lines.count ? lines.items[0].place : whole,
        .lines = lines.items,
        .line_count = lines.count,
    });
    if (shown)
        collections_note_function(name, (guest_addr)method->start);
    free(name);
    free(lines.items);
    memset(&lines, 0, sizeof lines);
}

static bool method_compiled(struct cpu *cpu)
{
    const struct mono_method_code *method = guest_pointer(cpu->gpr[RDI]);
    guest_addr start = (guest_addr)method->start;
    enter_method(method);
    if (any_pattern_matches(delegate_marshallers, method->name))
        delegates_watch_marshaller(start);
    if (any_pattern_matches(synchronisers, method->name))
        chaos_note_function(start);
    bool is_thunk = starts_with(method->name, WRAPPER "native-to-managed)");
    return service_returns(cpu, is_thunk ? delegates_note_thunk(start) : 0);
}

/* In the memory that Mono maps for code, whatever is not a method is a trampoline. */
static void after_syscall(const struct syscall *call)
{
    if (call->number == SYS_mmap && call->result > 0 && call->args[2] & PROT_EXEC &&
        call->args[3] & MAP_ANONYMOUS && collect_function && runtimes_own_stack(trace_here(vcpu.cpu.rip)))
        generated_add(
            &(struct generated_code){.start = call->result, .size = call->args[1], .role = ROLE_STUB});
}

/* --- Objects. --- */

static bool type_named(struct cpu *cpu)
{
    char *name = cpu->gpr[RSI] ? mono_plain_name(guest_pointer(cpu->gpr[RSI])) : NULL;
    lock_take(&lock);
    if (name)
        map_put(&type_names, cpu->gpr[RDI], (uint64_t)name);
    uint64_t known = map_get(&type_names, cpu->gpr[RDI]);
    lock_release(&lock);
    return service_returns(cpu, known);
}

static bool object_allocated(struct cpu *cpu)
{
    bool is_delegate = (uint8_t)cpu->gpr[RCX];
    if (!is_delegate && !heap_listener.allocated)
        return true;
    struct managed_object object = {cpu->gpr[RDI], cpu->gpr[RSI], (const char *)cpu->gpr[RDX],
                                    trace_here(cpu->rip)};
    if (is_delegate)
        delegates_note_allocation(&object);
    if (heap_listener.allocated) {
        objects_note_allocation(&object);
        heap_listener.allocated(&object);
    }
    return true;
}

static bool objects_moved(struct cpu *cpu)
{
    const guest_addr *pairs = guest_pointer(cpu->gpr[RDI]);
    for (size_t i = 0; i + 1 < cpu->gpr[RSI]; i += 2) {
        delegates_note_move(pairs[i], pairs[i + 1]);
        if (heap_listener.allocated)
            objects_note_move(pairs[i], pairs[i + 1]);
    }
    return true;
}

static const struct agent_service services[] = {
    {"vigil_method_line", method_line},
    {"vigil_method_compiled", method_compiled},
    {"vigil_type_named", type_named},
    {"vigil_object_allocated", object_allocated},
    {"vigil_objects_moved", objects_moved},
    {"vigil_delegate_passed", delegate_passed},
    {"vigil_next_delegate", next_delegate},
    {"vigil_object_survived", object_survived},
    {"vigil_next_known_object", next_known_object},
    {"vigil_objects_collected", objects_collected},
    {"vigil_layout_begins", layout_begins},
    {"vigil_layout_has_reference", layout_has_reference},
    {"vigil_root_added", root_added},
    {"vigil_root_removed", root_removed},
};
static const struct agent agent = {"Mono", mono_agent_image, services, COUNT_OF(services)};

/* --- The runtime's own code. --- */

static void mark_if_allocator(const struct function_symbol *function, void *unused)
{
    (void)unused;
    if (any_pattern_matches(native_allocators, function->name))
        generated_add(&(struct generated_code){.start = function->address,
                                               .size = function->size,
                                               .role = ROLE_RUNTIME,
                                               .allocates_for_program = true});
}

static void widen_if_monos(const struct function_symbol *function, void *context)
{
    static const char *const prefixes[] = {"mono_*", "monoeg_*", "mini_*", "sgen_*", NULL};
    struct generated_code *code = context;
    if (!function->is_global || !any_pattern_matches(prefixes, function->name))
        return;
    guest_addr end = MAX(code->start + code->size, function->address + function->size);
    code->start = code->size ? MIN(code->start, function->address) : function->address;
    code->size = end - code->start;
}

/* Where Mono is linked into a program, its functions lie together. */
static void mark_runtime(struct object *object, bool is_whole)
{
    struct generated_code code = {.role = ROLE_RUNTIME};
    if (!is_whole)
        object_for_each_function(object, widen_if_monos, &code);
    generated_add(&code);
    object_for_each_function(object, mark_if_allocator, NULL);
}

static bool recognises(struct object *object)
{
    static bool is_present;
    bool is_runtime_file = any_pattern_matches(runtime_files, base_name(object_path(object))) &&
                           !starts_with(base_name(object_path(object)), "libmono-profiler-");
    if (!is_present && object_symbol(object, "mono_jit_init")) {
        is_present = true;
        mark_runtime(object, is_runtime_file);
        collect_function = agent_load_collector(&agent, object);
    }
    if (is_present && is_runtime_file)
        object_set_role(object, ROLE_RUNTIME);
    else if (is_present && object_symbol(object, "mono_aot_file_info"))
        object_set_role(object, ROLE_MANAGED);
    return is_present;
}

/* Managed code leaves it to the processor to notice null, within the first page. Without an agent, any code
 * that lies in no object is taken for managed. */
static bool expects_fault(void)
{
    guest_addr pc = vcpu.cpu.rip;
    enum code_role role = symbols_role_at(pc);
    bool is_managed = role == ROLE_MANAGED || role == ROLE_STUB ||
                      (!collect_function && pc >= PAGE_BYTES && !symbols_object_at(pc));
    return is_managed && vcpu.fault.si_code != SI_KERNEL && (guest_addr)vcpu.fault.si_addr <= PAGE_BYTES;
}

static void thread_named(const char *name)
{
    thread_is_collecting |= !strcmp(name, "SGen worker");
}

static bool collect(void)
{
    return agent_collect(collect_function);
}

const struct runtime mono_runtime = {.name = "Mono",
                                     .recognises = recognises,
                                     .expects_fault = expects_fault,
                                     .collect = collect,
                                     .find_retained = mono_find_retained,
                                     .thread_named = thread_named,
                                     .after_syscall = after_syscall};
