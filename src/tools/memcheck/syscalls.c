/* Memcheck's visitor of system calls. */
#include "tools/memcheck/syscalls.h"

#include <stdlib.h>
#include <sys/syscall.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/options.h"
#include "base/text.h"
#include "linux/mappings.h"
#include "linux/syscalls/walk.h"
#include "symbols/generated.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/x86/registers.h"
#include "translate/traces.h"

static void check_register(const struct syscall_parameter *parameter, enum gpr gpr, unsigned bytes)
{
    if (LIKELY(register_shadow.gpr[gpr] << (64 - 8 * bytes) == 0))
        return;
    char *text = syscall_parameter_text(parameter);
    error_syscall_value(text, register_shadow.gpr_origin[gpr]);
    free(text);
}

static void check_argument(const struct syscall_parameter *parameter, unsigned index, unsigned bytes)
{
    static const enum gpr registers[] = {RDI, RSI, RDX, R10, R8, R9};
    check_register(parameter, registers[index], bytes);
}

/* Pages found mapped during the current call. Its ranges are often fields of one array. */
static PER_THREAD struct {
    guest_addr start, end;
    bool writable;
} known_pages;

static size_t reachable_length(guest_addr start, size_t length, bool is_write)
{
    if (start >= known_pages.start && start < known_pages.end && length <= known_pages.end - start &&
        (known_pages.writable || !is_write))
        return length;
    /* A writable page can be read, whatever its protection says. */
    size_t reach = mapped_length(start, length, PROT_WRITE);
    bool writable = reach == length || is_write;
    for (size_t step = 1; !writable && step && reach < length; reach += step)
        step = MAX(mapped_length(start + reach, length - reach, PROT_READ),
                   mapped_length(start + reach, length - reach, PROT_WRITE));
    if (reach == length) {
        known_pages.start = align_down(start, PAGE_BYTES);
        known_pages.end = align_up(start + length, PAGE_BYTES);
        known_pages.writable = writable;
    }
    return reach;
}

/* libunwind finds out whether an address is readable by giving it to the kernel. */
static bool is_probe(void)
{
    size_t count;
    const code_ref *frames = trace_frames(trace_here(vcpu.cpu.rip), &count);
    const struct object *caller = count > 1 ? object_of(frames[1]) : NULL;
    return caller && starts_with(object_soname(caller), "libunwind");
}

static void report_memory(const struct syscall_parameter *parameter, guest_addr address, bool inaccessible)
{
    if (is_probe() || (!inaccessible && address < ARENA_START && generated_defines_its_memory(vcpu.cpu.rip)))
        return;
    char *text = syscall_parameter_text(parameter);
    error_syscall_memory(text, address, inaccessible,
                         !inaccessible && options.track_origins ? *origin_of(address) : 0);
    free(text);
}

static void check_memory(const struct syscall_parameter *parameter, enum syscall_access access,
                         guest_addr start, size_t length)
{
    size_t reach = reachable_length(start, length, access == ACCESS_WRITE);
    /* Every inaccessible byte that is mapped has a shadow other than 0. */
    size_t clean = shadow_first_nonzero(start, reach);
    if (clean < reach && access == ACCESS_READ && options.undef_value_errors &&
        shadow_first_inaccessible(start + clean, 1) == 1) {
        report_memory(parameter, start + clean, false);
        return;
    }
    size_t accessible =
        clean < reach ? clean + shadow_first_inaccessible(start + clean, reach - clean) : reach;
    if (accessible < length)
        report_memory(parameter, start + accessible, true);
}

static void define_memory(guest_addr start, size_t length)
{
    /* A length that is only the most that the kernel may write can be wild. */
    shadow_define_accessible(
        start, length > PAGE_BYTES || start >= GUEST_END ? mapped_length(start, length, 0) : length);
}

/* Translated code leaves every load of a byte with this shadow to the exact rules. */
static void mark_notice(guest_addr address)
{
    shadow_store(address, 1, &(uint8_t){SHADOW_ESCAPE}, 0);
}

static const struct syscall_visitor visitor = {check_argument, check_memory, define_memory, mark_notice};

bool memcheck_take_notice(guest_addr address)
{
    return syscall_walk_notice(address, &visitor);
}

DEFINE_LOCK(unknown_calls_lock, RANK_LEAF);

static void note_unknown_call(long number)
{
    static struct map noted;
    uint64_t key = (uint32_t)number + 1UL;
    lock_take(&unknown_calls_lock);
    bool is_new = !map_get(&noted, key);
    map_put(&noted, key, true);
    lock_release(&unknown_calls_lock);
    if (is_new && options.verbosity > 0)
        log_line("Note: system call %ld is unknown to vigil. It runs unchecked, and what it writes may be "
                 "reported as uninitialised.",
                 number);
}

void memcheck_before_syscall(const struct syscall *call)
{
    const char *name = syscall_name(call->number);
    if (!name) {
        note_unknown_call(call->number);
        return;
    }
    check_register(&(struct syscall_parameter){.call = name, .name = "syscallno"}, RAX, sizeof(int));
    known_pages.end = 0;
    syscall_walk_before(call, &visitor);
}

void memcheck_after_syscall(const struct syscall *call)
{
    /* Every register has come back from the signal frame, with its own shadow. */
    if (call->number == SYS_rt_sigreturn)
        return;
    register_shadow.gpr[RAX] = register_shadow.gpr[RCX] = register_shadow.gpr[R11] = 0;
    syscall_walk_after(call, &visitor);
}
