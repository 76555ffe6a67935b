#include "report/observer.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "linux/space.h"
#include "report/report.h"

DEFINE_LOCK(traps_lock, RANK_LEAF)
static struct map noted_traps;

struct symbol_search {
    const char *pattern;
    bool found;
};

static void match_function(const struct function_symbol *function, void *context)
{
    struct symbol_search *search = context;
    search->found = search->found || pattern_matches(search->pattern, function->name);
}

/* Each requirement is a separator, a pattern for sonames, the separator again and a pattern for symbols. */
static void check_required_symbols(struct object *object)
{
    for (size_t i = 0; i < options.require_text_symbol.count; i++) {
        const char *requirement = options.require_text_symbol.items[i];
        char *sonames = copy_string(requirement + 1);
        char *symbols = strchrnul(sonames, requirement[0]);
        if (*symbols)
            *symbols++ = '\0';
        if (object_soname_matches(object, sonames)) {
            struct symbol_search search = {symbols, false};
            object_for_each_function(object, match_function, &search);
            if (!search.found)
                fatal(1, "%s has no function that matches %s, which --require-text-symbol=%s demands",
                      object_path(object), symbols, requirement);
        }
        free(sonames);
    }
}

/* NULL unless the instruction exists only to raise SIGILL. */
static const char *deliberate_trap_at(guest_addr pc)
{
    static const uint8_t prefixes[] = {0x66, 0x67, 0x2e, 0x3e};
    uint8_t bytes[2];
    while (guest_read(bytes, pc, sizeof bytes)) {
        if (bytes[0] == 0x0f)
            return bytes[1] == 0x0b ? "ud2" : bytes[1] == 0xb9 ? "ud1" : bytes[1] == 0xff ? "ud0" : NULL;
        bool is_rex = (bytes[0] & 0xf0) == 0x40;
        if (!is_rex && !memchr(prefixes, bytes[0], sizeof prefixes))
            break;
        pc++;
    }
    return NULL;
}

static void note_handled_trap(guest_addr pc)
{
    const char *mnemonic = deliberate_trap_at(pc);
    if (!mnemonic || !options.sigill_diagnostics || !report_wants_summaries())
        return;
    code_ref site = symbols_ref(pc);
    lock_take(&traps_lock);
    bool is_new = !map_get(&noted_traps, site);
    map_put(&noted_traps, site, 1);
    lock_release(&traps_lock);
    if (!is_new)
        return;
    struct text place = {0};
    report_add_location(&place, site);
    log_line("Note: the program handles its own deliberate trap (%s) in %s", mnemonic, place.chars);
    text_free(&place);
}

static void report_death(const siginfo_t *info, bool dumps_core, size_t main_stack_bytes)
{
    guest_addr touched = (guest_addr)info->si_addr;
    guest_addr sp = vcpu.cpu.gpr[RSP];
    if (info->si_signo == SIGSEGV && info->si_code == SEGV_MAPERR && vcpu.stack_high == MAIN_STACK_END &&
        touched < vcpu.stack_low && touched >= sp - RED_ZONE_BYTES && sp >= MAIN_STACK_END - MAIN_STACK_ROOM)
        log_line("Stack overflow in thread #%u: can't grow stack to %#lx", report_thread_number(),
                 align_down(touched, PAGE_BYTES));
    report_fatal_signal(info, trace_here(vcpu.cpu.rip), dumps_core, main_stack_bytes);
}

static void report_end(void)
{
    report_guest_ended();
    track_fds_report();
}

static bool has_errors(void)
{
    return report_error_count();
}

const struct observer report_observer = {
    .thread_named = report_set_thread,
    .object_loaded = check_required_symbols,
    .after_syscall = track_fds_after_syscall,
    .client_request = serve_core_request,
    .illegal_instruction_handled = note_handled_trap,
    .forked = report_forked,
    .exec_starting = report_exec,
    .exec_failed = report_exec_failed,
    .dying = report_death,
    .ended = report_end,
    .has_errors = has_errors,
    .finished = report_finish,
};
