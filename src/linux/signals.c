#include "linux/signals.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/options.h"
#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/raw.h"
#include "linux/task.h"

#define IGNORED_BY_DEFAULT                                                                                   \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT))
#define STOP_BY_DEFAULT                                                                                      \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define CORE_BY_DEFAULT                                                                                      \
    (FAULT_SIGNALS | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGXCPU) |  \
     SIGNAL_BIT(SIGXFSZ))

/* A kick is a signal that is never really blocked, with a code that nobody else sends. */
enum { KICK_SIGNAL = SIGFPE, KICK_CODE = -0x7667 };

DEFINE_LOCK(actions_lock, RANK_LEAF)

static bool kills_by_default(int number)
{
    return !(SIGNAL_BIT(number) & (IGNORED_BY_DEFAULT | STOP_BY_DEFAULT));
}

bool signal_dumps_core(int number)
{
    return SIGNAL_BIT(number) & CORE_BY_DEFAULT;
}

static struct signal_action action_of(int number)
{
    struct signal_action action;
    signals_exchange_action(number, NULL, &action);
    return action;
}

bool signal_would_kill(int number)
{
    return kills_by_default(number) && action_of(number).handler == HANDLER_DEFAULT;
}

bool signals_handle_faults(void)
{
    const struct signal_action *actions = task.signals.actions;
    return actions[SIGSEGV].handler > HANDLER_IGNORE || actions[SIGBUS].handler > HANDLER_IGNORE;
}

static bool is_ignored(int number, const struct signal_action *action)
{
    return action->handler == HANDLER_IGNORE ||
           (action->handler == HANDLER_DEFAULT && (SIGNAL_BIT(number) & IGNORED_BY_DEFAULT));
}

void signals_hold(const siginfo_t *info)
{
    signal_set bit = SIGNAL_BIT(info->si_signo);
    if (!(task.signals.held & bit)) {
        task.signals.held_info[info->si_signo] = *info;
        task.signals.held |= bit;
    }
    vcpu.interrupted = 1;
}

/* False if the signal was sent after all, with a fault's code, by the system call that just returned. */
static bool catch_fault(int number, const siginfo_t *info, ucontext_t *context)
{
    greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];
    if (*pc >= (greg_t)copy_instruction && *pc < (greg_t)copy_failed &&
        (number == SIGSEGV || number == SIGBUS)) {
        *pc = (greg_t)copy_failed;
        return true;
    }
    size_t peek_length = number == SIGSEGV || number == SIGBUS ? peek_length_at(*pc) : 0;
    if (peek_length) {
        *pc += (greg_t)peek_length;
        return true;
    }
    if (*pc == (greg_t)cancellable_end)
        return false;
    if (translate_catch(info, context))
        return true;
    extern const char __executable_start[]; // NOLINT(bugprone-reserved-identifier,cert-dcl*): the linker's
    internal_error("SIG%s at %#llx (engine+%#llx), touching %p; the program was last at %#lx",
                   sigabbrev_np(number), *pc, *pc - (greg_t)__executable_start, info->si_addr, vcpu.cpu.rip);
}

bool signal_is_engines(const siginfo_t *info)
{
    return (info->si_signo == KICK_SIGNAL && info->si_code == KICK_CODE) ||
           process.debugger->claims_signal(info);
}

static bool debugger_passes(siginfo_t *info)
{
    return LIKELY(!debugger_is_active) || process.debugger->passes_signal(info);
}

static void handle_signal(int number, siginfo_t *info, void *raw_context)
{
    /* The kernel leaves the guest's alignment checks on. */
    uint64_t flags = __builtin_ia32_readeflags_u64();
    if (flags & FLAG_AC)
        __builtin_ia32_writeeflags_u64(flags & ~(uint64_t)FLAG_AC);
    ucontext_t *context = raw_context;
    if ((SIGNAL_BIT(number) & FAULT_SIGNALS) && info->si_code > 0 && catch_fault(number, info, context))
        return;
    if (!signal_is_engines(info)) {
        signals_hold(info);
        *(signal_set *)&context->uc_sigmask = ~FAULT_SIGNALS;
    }
    task.signals.arrived = 1;
    greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];
    if (*pc >= (greg_t)cancellable_start && *pc < (greg_t)cancellable_end)
        *pc = (greg_t)cancellable_cancel;
    translate_interrupt(context);
}

static void set_real_action(int number, const struct signal_action *action, struct signal_action *old)
{
    KERNEL(SYS_rt_sigaction, number, action, old, sizeof(signal_set));
}

/* Installs what stands for the guest's action. */
static void install(int number, const struct signal_action *action, struct signal_action *old)
{
    struct signal_action real = {.handler = action->handler,
                                 .flags = action->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT)};
    bool is_handled = action->handler > HANDLER_IGNORE;
    if (is_handled || (SIGNAL_BIT(number) & FAULT_SIGNALS) ||
        (action->handler == HANDLER_DEFAULT && kills_by_default(number))) {
        real.handler = (uint64_t)handle_signal;
        real.flags |= SA_SIGINFO | SA_ONSTACK | ACTION_HAS_RESTORER |
                      (is_handled ? action->flags & SA_RESTART : SA_RESTART);
        real.restorer = (uint64_t)signal_restorer;
        real.mask = ~0UL;
    }
    set_real_action(number, &real, old);
}

void signals_exchange_action(int number, const struct signal_action *wanted, struct signal_action *old)
{
    lock_take(&actions_lock);
    if (old)
        *old = task.signals.actions[number];
    if (wanted) {
        task.signals.actions[number] = *wanted;
        install(number, wanted, NULL);
        if (is_ignored(number, wanted))
            task.signals.held &= ~(SIGNAL_BIT(number) & FAULT_SIGNALS);
    }
    lock_release(&actions_lock);
}

void signals_copy_actions(struct signal_action to[LAST_SIGNAL + 1], const struct signal_action *from)
{
    lock_take(&actions_lock);
    memcpy(to, from, (LAST_SIGNAL + 1) * sizeof *to);
    lock_release(&actions_lock);
}

void signals_clear_handlers(void)
{
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (action_of(number).handler > HANDLER_IGNORE)
            signals_exchange_action(number, &(struct signal_action){0}, NULL);
}

static void set_real_mask(signal_set mask, signal_set *old)
{
    KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, old, sizeof mask);
}

static bool set_real_mask_unless(const volatile uint32_t *cancelled, signal_set mask)
{
    const uint64_t args[6] = {SIG_SETMASK, (uint64_t)&mask, 0, sizeof mask};
    return kernel_cancellable(cancelled, SYS_rt_sigprocmask, args) != RESULT_RESTART;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* The first pthread_create has libc take over two signals. One that fails for want of a stack does so too. */
static void let_libc_prepare_for_threads(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1UL << 62);
    pthread_t thread;
    INVARIANT(pthread_create(&thread, &attributes, do_nothing, NULL) != 0);
    pthread_attr_destroy(&attributes);
}

void signals_init(void)
{
    static struct signal_action actions[LAST_SIGNAL + 1];
    task.signals.actions = actions;
    set_real_mask(~0UL, &task.signals.mask);
    let_libc_prepare_for_threads();
    set_real_mask(~0UL, NULL);
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct signal_action inherited = {0};
        /* Only a look, since setting an action that ignores a signal would discard a pending one. */
        if (!kills_by_default(number))
            set_real_action(number, NULL, &inherited);
        else
            install(number, &actions[number], &inherited);
        if (inherited.handler == HANDLER_IGNORE)
            signals_exchange_action(number, &(struct signal_action){.handler = HANDLER_IGNORE}, NULL);
    }
}

void signals_start(char *signal_stack)
{
    KERNEL(SYS_sigaltstack, (&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_BYTES}), NULL);
    signals_apply_mask();
}

bool signals_block_all(void)
{
    if (!set_real_mask_unless(&vcpu.interrupted, ~0UL))
        return false;
    if (!vcpu.interrupted)
        return true;
    signals_apply_mask();
    return false;
}

void signals_apply_mask(void)
{
    do
        task.signals.arrived = 0;
    while (!set_real_mask_unless(&task.signals.arrived,
                                 (task.signals.mask | task.signals.held) & ~FAULT_SIGNALS));
}

bool signals_set_mask(signal_set mask)
{
    mask &= ~UNBLOCKABLE_SIGNALS;
    if (mask != task.signals.mask &&
        !set_real_mask_unless(&vcpu.interrupted, (mask | task.signals.held) & ~FAULT_SIGNALS))
        return false;
    task.signals.mask = mask;
    if (task.signals.held & ~mask)
        vcpu.interrupted = 1;
    return true;
}

void signals_kick(pid_t pid, pid_t tid)
{
    siginfo_t info = {.si_signo = KICK_SIGNAL, .si_code = KICK_CODE};
    KERNEL(SYS_rt_tgsigqueueinfo, pid, tid, KICK_SIGNAL, &info);
}

bool signals_take_held(signal_set set, siginfo_t *info)
{
    set &= task.signals.held;
    if (!set)
        return false;
    int number = __builtin_ffsl((long)(set & FAULT_SIGNALS ? set & FAULT_SIGNALS : set));
    *info = task.signals.held_info[number];
    task.signals.held &= ~SIGNAL_BIT(number);
    return true;
}

bool signals_return_blocked(signal_set set)
{
    set &= task.signals.held & task.signals.mask;
    if (!set)
        return false;
    KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, sizeof set);
    for (siginfo_t info; signals_take_held(set, &info);) {
        /* Named by the caller's own tid, the process may be sent a signal with any code. */
        if (info.si_code == SI_TKILL)
            KERNEL(SYS_rt_tgsigqueueinfo, task.pid, task.thread.tid, info.si_signo, &info);
        else
            KERNEL(SYS_rt_sigqueueinfo, task.thread.tid, info.si_signo, &info);
    }
    return true;
}

bool signals_are_due(void)
{
    for (signal_set due = task.signals.held & ~task.signals.mask; due; due &= due - 1) {
        int number = __builtin_ffsl((long)due);
        struct signal_action action = action_of(number);
        if (!is_ignored(number, &action))
            return true;
    }
    return false;
}

static void run_handler(const siginfo_t *info, const struct signal_action *action)
{
    struct signal_state *state = &task.signals;
    int number = info->si_signo;
    if (options.trace_signals)
        log_detail("signal %d (code %d) goes to the handler at %#lx in thread %u", number, info->si_code,
                   action->handler, task.thread.id);
    if (action->flags & SA_RESETHAND) {
        struct signal_action reset = *action;
        reset.handler = HANDLER_DEFAULT;
        signals_exchange_action(number, &reset, NULL);
    }
    if (!signal_enter_handler(info, action, state->has_saved_mask ? state->saved_mask : state->mask)) {
        const siginfo_t overflow = {.si_signo = SIGSEGV, .si_code = SI_KERNEL};
        if (number == SIGSEGV)
            process_die(info->si_code > 0 ? info : &overflow);
        signals_force(&overflow);
        return;
    }
    state->has_saved_mask = false;
    state->mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
}

void signals_deliver_held(void)
{
    for (siginfo_t info; signals_take_held(~task.signals.mask, &info);) {
        if (!debugger_passes(&info))
            continue;
        struct signal_action action = action_of(info.si_signo);
        if (action.handler > HANDLER_IGNORE)
            run_handler(&info, &action);
        else if (action.handler == HANDLER_DEFAULT && kills_by_default(info.si_signo))
            process_die(&info);
        else if (!is_ignored(info.si_signo, &action))
            KERNEL(SYS_tgkill, task.pid, task.thread.tid, info.si_signo); /* the kernel stops the process */
    }
    if (task.signals.has_saved_mask) {
        task.signals.mask = task.signals.saved_mask;
        task.signals.has_saved_mask = false;
    }
    signals_apply_mask();
}

static bool can_be_handled(int number, const struct signal_action *action)
{
    return action->handler > HANDLER_IGNORE && !(task.signals.mask & SIGNAL_BIT(number));
}

void signals_force(const siginfo_t *info)
{
    struct signal_action action = action_of(info->si_signo);
    if (!can_be_handled(info->si_signo, &action))
        process_die(info);
    run_handler(info, &action);
    signals_apply_mask();
}

void signals_deliver_fault(void)
{
    siginfo_t info = vcpu.fault;
    struct signal_action action = action_of(info.si_signo);
    bool is_handled = can_be_handled(info.si_signo, &action);
    if (process.tool->faulted)
        process.tool->faulted(is_handled);
    if (!debugger_passes(&info))
        return;
    if (is_handled && info.si_signo == SIGILL)
        process.observer->illegal_instruction_handled(vcpu.cpu.rip);
    signals_force(&info);
}

void signals_before_exec(void)
{
    for (signal_set rest = FAULT_SIGNALS; rest; rest &= rest - 1) {
        int number = __builtin_ffsl((long)rest);
        if (action_of(number).handler == HANDLER_IGNORE)
            set_real_action(number, &(struct signal_action){.handler = HANDLER_IGNORE}, NULL);
    }
    if (set_real_mask_unless(&vcpu.interrupted, task.signals.mask))
        signals_return_blocked(~0UL);
}

void signals_after_failed_exec(void)
{
    for (signal_set rest = FAULT_SIGNALS; rest; rest &= rest - 1) {
        int number = __builtin_ffsl((long)rest);
        struct signal_action action = action_of(number);
        install(number, &action, NULL);
    }
    signals_apply_mask();
}

void signals_shut_out(bool but_interrupt)
{
    task.signals.mask = ~UNBLOCKABLE_SIGNALS;
    if (but_interrupt && action_of(SIGINT).handler != HANDLER_IGNORE) {
        set_real_action(SIGINT, &(struct signal_action){0}, NULL);
        task.signals.mask &= ~SIGNAL_BIT(SIGINT);
    }
    signals_apply_mask();
}

void signals_kill_process(int number)
{
    set_real_action(number, &(struct signal_action){0}, NULL);
    set_real_mask(~SIGNAL_BIT(number), NULL);
    KERNEL(SYS_tgkill, task.pid, task.thread.tid, number);
    _exit(128 + number); /* the first process of a PID namespace cannot signal itself to death */
}
