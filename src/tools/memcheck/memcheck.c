#include "tools/memcheck/memcheck.h"

#include "base/log.h"
#include "linux/mappings.h"
#include "report/report.h"
#include "runtimes/collections.h"
#include "runtimes/runtime.h"
#include "tools/intercept.h"
#include "tools/memcheck/describe.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/handlers.h"
#include "tools/memcheck/heap/custom.h"
#include "tools/memcheck/leaks/leaks.h"
#include "tools/memcheck/leaks/retained.h"
#include "tools/memcheck/monitor.h"
#include "tools/memcheck/requests.h"
#include "tools/memcheck/stacks.h"
#include "tools/memcheck/strings.h"
#include "tools/memcheck/syscalls.h"
#include "tools/memcheck/thread.h"
#include "tools/memcheck/x86/instrument.h"
#include "tools/x86/code.h"
#include "tools/xtree.h"

static void define_result(void)
{
    register_shadow.gpr[RAX] = 0;
}

static bool reports_leaks(void)
{
    return options.leak_check == LEAK_CHECK_FULL || report_wants_summaries() || options.json.file ||
           options.xtree_memory != XTREE_MEMORY_NONE;
}

static void set_accessible(guest_addr start, size_t size, bool is_accessible)
{
    if (is_accessible)
        shadow_set_defined(start, size);
    else
        shadow_set_no_access(start, size);
}

/* An undefined word is no root. The others stay as they are, since the collector may know them to be 0. */
static void forget_garbage(guest_addr start, size_t size)
{
    guest_addr end = start + mapped_length(start, size, PROT_READ);
    for (guest_addr at = align_up(start, sizeof at); at + sizeof at <= end; at += sizeof at)
        if (*(const guest_addr *)guest_pointer(at) - ARENA_START < GUEST_END - ARENA_START)
            shadow_set_undefined(at, sizeof at, 0);
}

static const struct instrumenter *init(void)
{
    heap_listener.set_accessible = set_accessible;
    if (options.leak_check != LEAK_CHECK_NO && reports_leaks())
        heap_listener.garbage = forget_garbage;
    static const struct interceptor interceptor = {checking_functions, string_function_for,
                                                   stacks_observe_makecontext, define_result};
    intercept_init(&interceptor);
    retained_init();
    shadow_init();
    heap_init();
    return &memcheck_instrumenter;
}

/* The kernel cannot make a red zone or a freed block accessible. */
static void define_memory(guest_addr start, size_t length)
{
    if (start >= ARENA_START)
        shadow_define_accessible(start, length);
    else
        shadow_set_defined(start, length);
}

static void reset_memory(guest_addr start, size_t length)
{
    stacks_forget(start, length);
    define_memory(start, length);
}

static void discard_memory(guest_addr start, size_t length)
{
    if (!stacks_keep_shadow(start, length))
        reset_memory(start, length);
}

static void move_memory(guest_addr from, guest_addr to, size_t length)
{
    shadow_move_pages(to, from, length);
}

/* --- Threads. --- */

static PER_THREAD struct memcheck_thread this_thread;

static void *thread_started(const void *parent)
{
    this_thread = (struct memcheck_thread){&register_shadow, &heap_thread};
    heap_thread_start();
    if (parent)
        register_shadow = *((const struct memcheck_thread *)parent)->registers;
    register_shadow.gpr[RAX] = register_shadow.gpr[RCX] = register_shadow.gpr[R11] = 0;
    stacks_thread_started();
    return &this_thread;
}

static void thread_ending(void)
{
    heap_thread_end(&heap_thread);
    handlers_thread_ending();
}

static void thread_lost(void *state)
{
    heap_thread_end(((struct memcheck_thread *)state)->heap);
}

/* --- Faults. --- */

/* A fault that the guest handles on a mapped page is its own business: a guard page, a write barrier. */
static bool is_error(guest_addr address, int protection, bool guest_has_handler)
{
    struct mapping mapping;
    if (!mapping_at(address, &mapping))
        return true;
    return !guest_has_handler && !(mapping.protection & protection);
}

static bool is_stack_overflow(guest_addr address)
{
    enum { NEAR_BYTES = 64 << 10 };
    guest_addr sp = vcpu.cpu.gpr[RSP];
    return sp < vcpu.stack_low + NEAR_BYTES && address < vcpu.stack_low && address + NEAR_BYTES >= sp &&
           sp + (1UL << 30) > vcpu.stack_low;
}

static void faulted(bool guest_has_handler)
{
    enum { FAULT_WAS_WRITE = 2 };
    const struct cpu *cpu = &vcpu.cpu;
    if (vcpu.fault.si_signo != SIGSEGV && vcpu.fault.si_signo != SIGBUS)
        return;
    if (guest_has_handler && runtimes_expect_fault())
        return;
    bool in_replacement = intercept_is_replaced(cpu->rip);
    if (!in_replacement && !mapped_length(cpu->rip, 1, PROT_EXEC)) {
        if (is_error(cpu->rip, PROT_EXEC, guest_has_handler))
            error_invalid_jump(cpu->rip);
        return;
    }
    bool has_address = vcpu.fault.si_code != SI_KERNEL;
    guest_addr address = (guest_addr)vcpu.fault.si_addr;
    if (has_address &&
        (!is_error(address, PROT_READ | PROT_WRITE, guest_has_handler) || is_stack_overflow(address)))
        return;
    struct memory_access access = {address, 1, vcpu.fault_error & FAULT_WAS_WRITE};
    if ((!in_replacement && code_refine_access(cpu, &access)) || has_address)
        error_faulting_access(access.address, access.size, access.is_write);
}

/* --- The end. --- */

static void exiting(void)
{
    retained_exiting();
    struct heap_totals totals = heap_totals();
    if (reports_leaks() && totals.bytes_allocated != totals.bytes_freed)
        intercept_release_runtimes();
}

static void add_to_amount(struct placed_block placed, void *context)
{
    struct amount *amount = context;
    amount->bytes += placed.block->size;
    amount->blocks++;
}

static void note_in_use(struct placed_block placed, void *unused)
{
    (void)unused;
    xtree_note_in_use(placed.block->allocated_at, placed.block->size, 1);
}

void memcheck_note_heap(void)
{
    heap_for_each_block(note_in_use, NULL);
    custom_for_each_block(false, note_in_use, NULL);
}

static void summarise_heap(void)
{
    struct heap_totals totals = heap_totals();
    struct amount in_use = {0};
    heap_for_each_block(add_to_amount, &in_use);
    custom_for_each_block(false, add_to_amount, &in_use);
    xtree_write_memory(memcheck_note_heap);
    if (report_wants_summaries())
        log_line("HEAP SUMMARY:\n"
                 "    in use at exit: %s bytes in %s blocks\n"
                 "  total heap usage: %s allocs, %s frees, %s bytes allocated\n",
                 WITH_COMMAS(in_use.bytes), WITH_COMMAS(in_use.blocks), WITH_COMMAS(totals.allocations),
                 WITH_COMMAS(totals.frees), WITH_COMMAS(totals.bytes_allocated));
    const struct report_figure figures[] = {{"memory_in_use_at_exit", "bytes", in_use.bytes},
                                            {"memory_in_use_at_exit", "blocks", in_use.blocks},
                                            {"total_heap_usage", "allocs", totals.allocations},
                                            {"total_heap_usage", "frees", totals.frees},
                                            {"total_heap_usage", "bytes_allocated", totals.bytes_allocated}};
    report_figures("heap_summary", figures, COUNT_OF(figures));
}

static void finish(int fatal_signal)
{
    retained_report(fatal_signal);
    if (!intercept_found_allocator() && !heap_totals().allocations) {
        log_line("No malloc was found in this program, so its heap was not checked. If it is static and "
                 "stripped, run it unstripped.");
    } else if (reports_leaks()) {
        summarise_heap();
        if (options.leak_check != LEAK_CHECK_NO)
            leaks_check(options.leak_check, LEAKS_ALL);
        else if (report_wants_summaries() && options.verbosity == 1)
            log_line("For a detailed leak analysis, rerun with: --leak-check=full\n");
    }
    if (errors_saw_undefined() && !options.track_origins && report_wants_summaries() &&
        options.verbosity == 1)
        log_line("Use --track-origins=yes to see where uninitialised values come from");
}

const struct tool memcheck_tool = {
    .name = "memcheck",
    .title = "Memcheck, a memory error detector",
    .reports_errors = true,
    .replaces_malloc = true,
    .init = init,
    .memory_reset = reset_memory,
    .memory_discarded = discard_memory,
    .memory_moved = move_memory,
    .memory_written = define_memory,
    .stack_grown = stacks_grown,
    .object_loaded = intercept_object,
    .thread_started = thread_started,
    .thread_ending = thread_ending,
    .thread_lost = thread_lost,
    .before_syscall = memcheck_before_syscall,
    .after_syscall = memcheck_after_syscall,
    .in_syscall = stacks_in_syscall,
    .signal_entered = handler_entered,
    .signal_returned = handler_returned,
    .faulted = faulted,
    .client_request = memcheck_client_request,
    .monitor = memcheck_commands,
    .describe_address = describe_address,
    .register_shadow = memcheck_register_shadow,
    .exiting = exiting,
    .finish = finish,
};
