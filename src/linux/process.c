/* The loop that runs a guest thread, and the start and the end of the process. */
#include "linux/process.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "linux/chaos.h"
#include "linux/emulate.h"
#include "linux/loader.h"
#include "linux/rlimits.h"
#include "linux/space.h"
#include "linux/task.h"
#include "symbols/generated.h"
#include "translate/debug.h"

struct process process;
_Atomic bool debugger_is_active;

static char *first_stack;
static _Atomic guest_addr return_trap; /* where a function run by guest_call returns to */
static PER_THREAD bool is_ending;
static PER_THREAD jmp_buf thread_exit;
static PER_THREAD const bool *nested_run_is_done;

long give_to_guest(guest_addr to, const void *from, size_t length)
{
    if (!guest_write(to, from, length))
        return -EFAULT;
    if (process.tool->memory_written)
        process.tool->memory_written(to, length);
    return 0;
}

static void serve_client_request(void)
{
    uint64_t words[6];
    if (!guest_read(words, vcpu.cpu.gpr[RAX], sizeof words))
        return;
    uint64_t answer = vcpu.cpu.gpr[RDX];
    if (process.runtimes->client_request(words, &answer) ||
        process.observer->client_request(words, &answer) ||
        process.debugger->client_request(words, &answer) ||
        (process.tool->client_request && process.tool->client_request(words, &answer)))
        vcpu.cpu.gpr[RDX] = answer;
}

/* Does what the kernel does natively in place of raising a signal. */
static bool mend_fault(void)
{
    return vcpu.fault.si_signo == SIGSEGV && vcpu.fault.si_code == SEGV_MAPERR &&
           (enter_vsyscall() || memory_grow_down((guest_addr)vcpu.fault.si_addr));
}

static void serve(enum stop_reason reason)
{
    switch (reason) {
    case STOP_SYSCALL:
        dispatch_syscall();
        break;
    case STOP_FAULT:
        if (!mend_fault())
            signals_deliver_fault();
        break;
    case STOP_CLIENT_REQUEST:
        serve_client_request();
        break;
    case STOP_CACHE_FULL:
        threads_stop();
        translate_flush();
        threads_resume();
        break;
    case STOP_INTERRUPTED:
    case STOP_BREAKPOINT:
        break;
    }
}

static enum stop_reason resume_guest(void)
{
    while (UNLIKELY(vcpu.interrupted)) {
        vcpu.interrupted = 0;
        task_enter();
        signals_deliver_held();
    }
    return UNLIKELY(debugger_is_active) ? process.debugger->run() : translate_run();
}

void task_run(void)
{
    task_enter();
    if (_setjmp(thread_exit))
        return;
    while (!task.has_exited)
        serve(resume_guest());
}

static void run_until_done(void)
{
    const bool *is_done = nested_run_is_done;
    signals_apply_mask();
    while (!*is_done) {
        serve(resume_guest());
        if (task.has_exited)
            _longjmp(thread_exit, 1);
    }
}

void task_run_nested(const bool *is_done)
{
    nested_run_is_done = is_done;
    translate_nest(run_until_done);
}

/* Answers a system call of a function that runs at exit. False if the function cannot go on. */
static bool serve_syscall_at_exit(void)
{
    enum { FUTEX_COMMAND = 0x7f, WAKE = 1 };
    switch (vcpu.cpu.gpr[RAX]) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
        dispatch_syscall();
        return true;
    case SYS_futex:
        vcpu.cpu.gpr[RAX] = 0;
        return (vcpu.cpu.gpr[RSI] & FUTEX_COMMAND) == WAKE;
    case SYS_exit:
    case SYS_exit_group:
    case SYS_tgkill:
    case SYS_sched_yield:
        return false;
    default:
        vcpu.cpu.gpr[RAX] = (uint64_t)-EPERM;
        return true;
    }
}

static bool run_to_return_trap(void)
{
    for (;;) {
        if (is_ending)
            vcpu.interrupted = 0;
        enum stop_reason reason = is_ending ? translate_run() : resume_guest();
        if (reason == STOP_FAULT)
            return vcpu.cpu.rip == return_trap + 1;
        if (reason != STOP_SYSCALL || !is_ending)
            serve(reason);
        else if (!serve_syscall_at_exit())
            return false;
    }
}

/* The function's frames start below `top`. */
static bool call_below(guest_addr top, guest_addr function, const uint64_t arguments[4], uint64_t *result)
{
    guest_addr trap = return_trap;
    if (!trap) {
        guest_addr none = 0;
        atomic_compare_exchange_strong(&return_trap, &none, mappings_add_stubs(2) + 1);
        trap = return_trap;
        generated_add(&(struct generated_code){.start = trap - 1, .size = 2, .role = ROLE_AGENT});
    }
    const struct cpu saved = vcpu.cpu;
    guest_addr sp = align_down(top, 16) - sizeof trap;
    if (give_to_guest(sp, &trap, sizeof trap) < 0)
        return false;
    static const enum gpr argument_registers[] = {RDI, RSI, RDX, RCX};
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        vcpu.cpu.gpr[argument_registers[i]] = arguments ? arguments[i] : 0;
    vcpu.cpu.gpr[RSP] = sp;
    vcpu.cpu.rip = function;
    vcpu.cpu.rflags &= ~(uint64_t)(FLAG_DF | FLAG_TF);
    translate_signal_entered(saved.rip, saved.gpr[RSP], trap);
    bool returned = run_to_return_trap();
    if (result)
        *result = vcpu.cpu.gpr[RAX];
    vcpu.cpu = saved;
    translate_signal_returned(sp + sizeof trap);
    return returned;
}

bool guest_call(guest_addr function, const uint64_t arguments[4], uint64_t *result)
{
    return call_below(vcpu.cpu.gpr[RSP] - RED_ZONE_BYTES, function, arguments, result);
}

/* To the tool it is a signal handler, whose frame holds the general registers. */
bool guest_call_anywhere(guest_addr function, const uint64_t arguments[4], uint64_t *result)
{
    size_t bytes = sizeof vcpu.cpu.gpr;
    guest_addr frame = align_down(vcpu.cpu.gpr[RSP] - RED_ZONE_BYTES - bytes, 16);
    if (!guest_write(frame, vcpu.cpu.gpr, bytes))
        return false;
    if (process.tool->signal_entered)
        process.tool->signal_entered(frame, bytes);
    bool returned = call_below(frame, function, arguments, result);
    if (process.tool->signal_returned)
        process.tool->signal_returned(frame);
    return returned;
}

static void stop_for_good(void)
{
    threads_stop();
    is_ending = true;
    signals_shut_out(log_is_terminal());
}

static int finish(int status, int fatal_signal)
{
    process.observer->ended();
    process.runtimes->finish(fatal_signal);
    if (process.tool->finish)
        process.tool->finish(fatal_signal);
    if (options.stats)
        translate_log_stats();
    chaos_finish(status || fatal_signal || process.observer->has_errors());
    status = process.observer->finished(status);
    process.debugger->ended();
    threads_release_sharers();
    return status;
}

void process_die(const siginfo_t *info)
{
    /* A sharer's errors are counted in the process whose memory it shares. */
    if (!task.thread.is_sharer) {
        process.debugger->ending(0, info->si_signo);
        stop_for_good();
        process.observer->dying(info, signal_dumps_core(info->si_signo), limits_stack_bytes());
        finish(0, info->si_signo);
    }
    task_leave();
    signals_kill_process(info->si_signo);
}

long emulate_exit_group(const struct syscall *call)
{
    int status = (int)call->args[0];
    if (!task.thread.is_sharer) {
        process.debugger->ending(status, 0);
        stop_for_good();
        if (process.tool->exiting)
            process.tool->exiting();
        status = finish(status, 0);
    }
    task_leave();
    _exit(status);
}

/* The kernel itself walks the guest's robust list and clears its tid, when the engine's thread ends. */
long emulate_exit(const struct syscall *call)
{
    if (!signals_block_all())
        return RESULT_RESTART;
    if (task.thread.is_sharer || !task_end())
        return emulate_exit_group(call);
    if (task.thread.tid == task.pid)
        KERNEL(SYS_exit, call->args[0]);
    task.has_exited = true;
    return 0;
}

static enum code_kind query_code(guest_addr pc, guest_addr *start, guest_addr *end)
{
    enum code_kind kind = space_code_at(pc, start, end);
    if (kind >= CODE_STABLE && !object_of(code_ref_address(pc)))
        process.runtimes->code_reached(pc);
    return kind;
}

static void run_first_thread(void)
{
    cpu_detect();
    signals_init();
    chaos_init();
    translate_init(query_code, process.tool->init ? process.tool->init() : NULL);
    load_program(process.program, process.arguments, process.environment, process.auxiliary);
    program_close(process.program);
    task_begin(NULL);
    signals_start(first_stack);
    process.debugger->started();
    task_run();
}

void process_run(void)
{
    /* The process's own stack is subject to the guest's limit. */
    first_stack = engine_stack_map();
    if (!first_stack)
        fatal(1, "out of memory: cannot map a stack");
    run_on_stack(first_stack + SIGNAL_STACK_BYTES + ENGINE_STACK_BYTES, run_first_thread);
}
