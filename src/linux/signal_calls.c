/* The system calls on signal actions and masks. */
#include <unistd.h>

#include "linux/debugger.h"
#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/task.h"
#include "linux/timeouts.h"

enum {
    EXPOSE_TAG_BITS = 0x800,
    URING_EXTENDED_ARGUMENT = 1 << 3,
    URING_REGISTERED_ARGUMENT = 1 << 6,
};

long emulate_sigaction(const struct syscall *call)
{
    const uint64_t known_flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                 SA_NODEFER | SA_RESETHAND | ACTION_HAS_RESTORER | EXPOSE_TAG_BITS;
    int number = (int)call->args[0];
    bool sets = call->args[1];
    struct signal_action wanted = {0};
    struct signal_action old;
    if (call->args[3] != sizeof(signal_set))
        return -EINVAL;
    if (sets && !guest_read(&wanted, call->args[1], sizeof wanted))
        return -EFAULT;
    if (number < 1 || number > LAST_SIGNAL || (sets && (SIGNAL_BIT(number) & UNBLOCKABLE_SIGNALS)))
        return -EINVAL;
    wanted.flags &= known_flags;
    wanted.mask &= ~UNBLOCKABLE_SIGNALS;
    signals_exchange_action(number, sets ? &wanted : NULL, &old);
    return !call->args[2] || guest_write(call->args[2], &old, sizeof old) ? 0 : -EFAULT;
}

long emulate_sigprocmask(const struct syscall *call)
{
    signal_set old = task.signals.mask;
    if (call->args[3] != sizeof old)
        return -EINVAL;
    if (call->args[1]) {
        signal_set set;
        if (!guest_read(&set, call->args[1], sizeof set))
            return -EFAULT;
        int how = (int)call->args[0];
        if (how == SIG_BLOCK)
            set |= old;
        else if (how == SIG_UNBLOCK)
            set = old & ~set;
        else if (how != SIG_SETMASK)
            return -EINVAL;
        if (!signals_set_mask(set))
            return RESULT_RESTART;
    }
    return !call->args[2] || guest_write(call->args[2], &old, sizeof old) ? 0 : -EFAULT;
}

long emulate_sigpending(const struct syscall *call)
{
    signal_set pending = 0;
    if (call->args[1] > sizeof pending)
        return -EINVAL;
    KERNEL(SYS_rt_sigpending, &pending, sizeof pending);
    pending = (pending | task.signals.held) & task.signals.mask;
    return guest_write(call->args[0], &pending, call->args[1]) ? 0 : -EFAULT;
}

/* A wait for a fault's signal could take one that is meant for the engine. */
static long wait_sparing_engine(const struct syscall *call)
{
    siginfo_t info;
    struct syscall changed = *call;
    changed.args[1] = (uint64_t)&info;
    long result = pass_to_kernel(&changed);
    if (result <= 0)
        return result;
    if (signal_is_engines(&info)) {
        timeout_interrupted();
        return RESULT_RESTART;
    }
    return !call->args[1] || guest_write(call->args[1], &info, sizeof info) ? result : -EFAULT;
}

long emulate_sigtimedwait(const struct syscall *call)
{
    signal_set set;
    siginfo_t info;
    if (call->args[3] != sizeof set || !guest_read(&set, call->args[0], sizeof set) ||
        !signals_take_held(set & task.signals.mask, &info))
        return wait_sparing_engine(call);
    signals_apply_mask();
    return !call->args[1] || guest_write(call->args[1], &info, sizeof info) ? info.si_signo : -EFAULT;
}

/* Where a call that waits under a mask of its own has that mask. */
struct mask_argument {
    unsigned index;
    size_t
        block_bytes; /* if not 0, the argument points to a block this long, which starts with the pointer */
};

static struct mask_argument mask_argument_of(const struct syscall *call)
{
    switch (call->number) {
    case SYS_rt_sigsuspend:
        return (struct mask_argument){0, 0};
    case SYS_ppoll:
        return (struct mask_argument){3, 0};
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return (struct mask_argument){5, 16};
    case SYS_io_uring_enter:
        return (struct mask_argument){4, call->args[3] & URING_EXTENDED_ARGUMENT ? 24 : 0};
    default:
        return (struct mask_argument){4, 0};
    }
}

long emulate_wait_with_mask(const struct syscall *call)
{
    struct mask_argument where = mask_argument_of(call);
    uint64_t block[3] = {call->args[where.index]};
    signal_set mask;
    if (!block[0] || (call->number == SYS_io_uring_enter && (call->args[3] & URING_REGISTERED_ARGUMENT)) ||
        !guest_read(block, block[0], where.block_bytes) || !block[0] ||
        !guest_read(&mask, block[0], sizeof mask))
        return pass_to_kernel(call);
    if (vcpu.interrupted)
        return RESULT_RESTART;

    struct signal_state *state = &task.signals;
    signal_set real_mask = (mask & ~FAULT_SIGNALS) | state->held;
    block[0] = (uint64_t)&real_mask;
    struct syscall changed = *call;
    changed.args[where.index] = where.block_bytes ? (uint64_t)block : block[0];
    state->saved_mask = state->mask;
    state->mask = mask & ~UNBLOCKABLE_SIGNALS;
    long result = signals_are_due() && !vcpu.interrupted ? -EINTR : pass_to_kernel(&changed);
    /* A signal that ended the wait is delivered under the call's mask. */
    state->has_saved_mask =
        result == -EINTR || (result != RESULT_RESTART && (state->held & state->saved_mask & ~mask));
    if (state->has_saved_mask)
        vcpu.interrupted = 1;
    else
        state->mask = state->saved_mask;
    return result;
}

/* A process that sends itself a fatal signal dies at once. The kernel might give the signal to another
 * thread, and this one would run on meanwhile. */
long emulate_kill(const struct syscall *call)
{
    int number = (int)call->args[1];
    if ((pid_t)call->args[0] != task.pid || task.pid == 1 || number < 1 || number > LAST_SIGNAL ||
        debugger_is_active || number == SIGKILL || (task.signals.mask & SIGNAL_BIT(number)) ||
        !signal_would_kill(number))
        return pass_to_kernel(call);
    siginfo_t info = {.si_signo = number, .si_code = SI_USER};
    info.si_pid = task.pid;
    info.si_uid = getuid();
    process_die(&info);
}
