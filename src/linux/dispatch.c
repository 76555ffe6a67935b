/* Sends each system call to the kernel or to its emulation. */
#include <asm/prctl.h>
#include <limits.h>
#include <sys/prctl.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/options.h"
#include "linux/chaos.h"
#include "linux/emulate.h"
#include "linux/filters.h"
#include "linux/loader.h"
#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/syscalls/walk.h"
#include "linux/task.h"
#include "linux/timeouts.h"

/* Newer than some kernel headers. */
enum { NUMBER_MAP_SHADOW_STACK = 453, NUMBER_MSEAL = 462, PRCTL_SET_MDWE = 65 };

enum { SYSCALL_INSTRUCTION_BYTES = 2 };

long pass_to_kernel(const struct syscall *call)
{
    bool has_returned_signals =
        UNLIKELY(task.signals.held & FAULT_SIGNALS) && signals_return_blocked(FAULT_SIGNALS);
    call = timeout_begin(call);
    long result =
        task_leave() ? kernel_cancellable(&vcpu.interrupted, call->number, call->args) : RESULT_RESTART;
    if (has_returned_signals)
        signals_apply_mask();
    task_enter();
    /* The engine catches some signals that the guest blocks or ignores. They must not end a wait. */
    if (UNLIKELY(result == -EINTR) && vcpu.interrupted && !signals_are_due())
        result = RESULT_RESTART;
    if (UNLIKELY(result == RESULT_RESTART) && !signals_are_due())
        timeout_interrupted();
    return result;
}

static long refuse(const struct syscall *call)
{
    (void)call;
    return -ENOSYS;
}

static long emulate_arch_prctl(const struct syscall *call)
{
    int command = (int)call->args[0];
    uint64_t *base = command == ARCH_SET_FS || command == ARCH_GET_FS ? &vcpu.cpu.fs_base : &vcpu.cpu.gs_base;
    switch (command) {
    case ARCH_SET_FS:
    case ARCH_SET_GS:
        if (call->args[1] >= USER_SPACE_END)
            return -EPERM;
        *base = call->args[1];
        return 0;
    case ARCH_GET_FS:
    case ARCH_GET_GS:
        return give_to_guest(call->args[1], base, sizeof *base);
    case ARCH_GET_CPUID:
    case ARCH_GET_XCOMP_SUPP:
    case ARCH_GET_XCOMP_PERM:
        return pass_to_kernel(call);
    default: /* shadow stacks, AMX, address tags and CPUID faulting are not offered */
        return -EINVAL;
    }
}

static long set_thread_name(const struct syscall *call)
{
    char name[16];
    long result = pass_to_kernel(call);
    if (result == 0 && prctl(PR_GET_NAME, name) == 0) {
        process.observer->thread_named(task.thread.id, name);
        process.runtimes->thread_named(name);
        if (process.tool->thread_named)
            process.tool->thread_named(name);
    }
    return result;
}

static long emulate_prctl(const struct syscall *call)
{
    switch ((int)call->args[0]) {
    case PR_SET_NAME:
        return set_thread_name(call);
    case PR_SET_SECCOMP:
    case PR_GET_SECCOMP:
        return seccomp_prctl(call);
    case PRCTL_GET_AUXV: {
        size_t bytes = guest_image.auxiliary_count * sizeof(Elf64_auxv_t);
        long result = give_to_guest(call->args[1], guest_image.auxiliary, MIN(bytes, call->args[2]));
        return result < 0 ? result : (long)bytes;
    }
    case PR_SET_MM:
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PRCTL_SET_MDWE: /* these would disable the engine */
        return -EINVAL;
    default:
        return pass_to_kernel(call);
    }
}

/* A call with no entry is passed to the kernel. */
static emulation *const emulations[] = {
    [SYS_mmap] = emulate_mmap,
    [SYS_munmap] = emulate_munmap,
    [SYS_mprotect] = emulate_mprotect,
    [SYS_pkey_mprotect] = emulate_mprotect,
    [SYS_mremap] = emulate_mremap,
    [SYS_madvise] = emulate_madvise,
    [SYS_brk] = emulate_brk,
    [SYS_shmat] = emulate_shmat,
    [SYS_shmdt] = emulate_shmdt,
    [SYS_io_setup] = emulate_io_setup,
    [SYS_io_destroy] = emulate_io_destroy,
    [SYS_mlockall] = emulate_mlockall,
    [SYS_mlock] = emulate_on_range,
    [SYS_mlock2] = emulate_on_range,
    [SYS_msync] = emulate_on_range,
    [SYS_mincore] = emulate_on_range,
    [NUMBER_MSEAL] = emulate_on_range,
    [NUMBER_MAP_SHADOW_STACK] = refuse,

    [SYS_rt_sigaction] = emulate_sigaction,
    [SYS_rt_sigprocmask] = emulate_sigprocmask,
    [SYS_rt_sigpending] = emulate_sigpending,
    [SYS_rt_sigtimedwait] = emulate_sigtimedwait,
    [SYS_rt_sigreturn] = emulate_sigreturn,
    [SYS_sigaltstack] = emulate_sigaltstack,
    [SYS_kill] = emulate_kill,
    [SYS_rt_sigsuspend] = emulate_wait_with_mask,
    [SYS_ppoll] = emulate_wait_with_mask,
    [SYS_pselect6] = emulate_wait_with_mask,
    [SYS_epoll_pwait] = emulate_wait_with_mask,
    [SYS_epoll_pwait2] = emulate_wait_with_mask,
    [SYS_io_pgetevents] = emulate_wait_with_mask,
    [SYS_io_uring_enter] = emulate_wait_with_mask,

    [SYS_clone] = emulate_clone,
    [SYS_clone3] = emulate_clone,
    [SYS_fork] = emulate_clone,
    [SYS_vfork] = emulate_clone,
    [SYS_execve] = emulate_exec,
    [SYS_execveat] = emulate_exec,
    [SYS_exit] = emulate_exit,
    [SYS_exit_group] = emulate_exit_group,
    [SYS_set_tid_address] = emulate_set_tid_address,
    [SYS_rseq] = refuse,
    [SYS_arch_prctl] = emulate_arch_prctl,
    [SYS_prctl] = emulate_prctl,
    [SYS_seccomp] = emulate_seccomp,
    [SYS_getrlimit] = emulate_rlimit,
    [SYS_setrlimit] = emulate_rlimit,
    [SYS_prlimit64] = emulate_rlimit,

    [SYS_open] = emulate_open,
    [SYS_openat] = emulate_open,
    [SYS_openat2] = emulate_open,
    [SYS_readlink] = emulate_on_path,
    [SYS_readlinkat] = emulate_on_path,
    [SYS_stat] = emulate_on_path,
    [SYS_newfstatat] = emulate_on_path,
    [SYS_statx] = emulate_on_path,
    [SYS_access] = emulate_on_path,
    [SYS_faccessat] = emulate_on_path,
    [SYS_faccessat2] = emulate_on_path,

    [SYS_close_range] = emulate_close_range,
    [SYS_dup2] = emulate_dup_onto,
    [SYS_dup3] = emulate_dup_onto,
    [SYS_getdents] = emulate_getdents,
    [SYS_getdents64] = emulate_getdents,
    [SYS_write] = emulate_write,
    [SYS_writev] = emulate_write,
    [SYS_pwrite64] = emulate_write,
    [SYS_pwritev] = emulate_write,
    [SYS_pwritev2] = emulate_write,
};

static long carry_out(const struct syscall *call)
{
    size_t number = call->number;
    /* In place of one of the engine's descriptors, the kernel gets one that cannot be open. */
    for (unsigned i = 0; i < COUNT_OF(call->args); i++) {
        if (UNLIKELY(descriptor_is_hidden((int)call->args[i])) && syscall_takes_descriptor(call->number, i)) {
            struct syscall masked = *call;
            masked.args[i] = INT_MAX;
            return carry_out(&masked);
        }
    }
    return number < COUNT_OF(emulations) && emulations[number] ? emulations[number](call)
                                                               : pass_to_kernel(call);
}

static void trace(const struct syscall *call)
{
    const char *name = syscall_name(call->number);
    const uint64_t *args = call->args;
    log_detail("thread %u: %s(%#lx, %#lx, %#lx, %#lx, %#lx, %#lx) = %s%#lx%s", task.thread.id,
               name ? name : "unknown", args[0], args[1], args[2], args[3], args[4], args[5],
               call->result < 0 ? "-" : "", call->result < 0 ? -call->result : call->result,
               call->result == RESULT_RESTART ? " (restarted)" : "");
}

void dispatch_syscall(void)
{
    uint64_t *gpr = vcpu.cpu.gpr;
    struct syscall call = {(int)gpr[RAX], {gpr[RDI], gpr[RSI], gpr[RDX], gpr[R10], gpr[R8], gpr[R9]}, 0};
    if (UNLIKELY(task.filters) && !seccomp_allows(&call))
        return;
    if (process.tool->before_syscall)
        process.tool->before_syscall(&call);
    chaos_point(vcpu.cpu.rip - SYSCALL_INSTRUCTION_BYTES);
    if (process.tool->in_syscall)
        process.tool->in_syscall(call.number, true);
    call.result = carry_out(&call);
    if (task.has_exited)
        return;
    if (process.tool->in_syscall)
        process.tool->in_syscall(call.number, false);
    if (UNLIKELY(options.trace_syscalls))
        trace(&call);
    if (call.result == RESULT_RESTART) {
        vcpu.cpu.rip -= SYSCALL_INSTRUCTION_BYTES;
        return;
    }
    /* It has set every register itself. */
    if (call.number == SYS_rt_sigreturn)
        return;
    process.observer->after_syscall(&call);
    gpr[RAX] = call.result;
    process.runtimes->after_syscall(&call);
    chaos_point(vcpu.cpu.rip - 1);
    if (process.tool->after_syscall)
        process.tool->after_syscall(&call);
}
