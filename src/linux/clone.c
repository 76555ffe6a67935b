/* New threads and processes: clone, clone3, fork and vfork. */
#include <linux/futex.h>
#include <linux/sched.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/task.h"

/* What the engine does itself, whatever kind of child it makes. */
#define EMULATED_FLAGS (CLONE_SETTLS | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_CLEAR_SIGHAND)

enum { LENDER_STACK_BYTES = 32 << 10 };

struct request {
    struct clone_args args; /* with `stack` at the low end, and a size of 0 if it is not known */
    bool is_clone3;
    guest_addr sp; /* the child's, or 0 to keep the parent's */
};

/* Passed from the creator, which waits, to a new engine thread. */
struct birth {
    const struct request *request;
    const struct task *parent;
    char *stack;
    _Atomic uint32_t tid; /* set once the thread is done with all of this */
    struct loan *loan;
};

/* A sharer needs TLS and stacks, and only libc can make TLS. So an idle engine thread lends its own. */
struct loan {
    _Atomic uint32_t in_use;  /* the kernel clears it when the sharer exits or executes a program */
    _Atomic uint32_t *repaid; /* if not NULL, is set once the sharer is off the list of threads */
    uint64_t tls;
    char *signal_stack, *stack_end;
    struct clone_args args;
    struct signal_action actions[LAST_SIGNAL + 1];
};

static long read_request(const struct syscall *call, struct request *request)
{
    struct clone_args *args = &request->args;
    *request = (struct request){.args.exit_signal = SIGCHLD, .is_clone3 = call->number == SYS_clone3};
    if (call->number == SYS_vfork) {
        args->flags = CLONE_VM | CLONE_VFORK;
    } else if (call->number == SYS_clone) {
        args->flags = (uint32_t)call->args[0] & ~CSIGNAL;
        args->exit_signal = call->args[0] & CSIGNAL;
        request->sp = call->args[1];
        args->parent_tid = args->pidfd = call->args[2];
        args->child_tid = call->args[3];
        args->tls = call->args[4];
    } else if (request->is_clone3) {
        if (call->args[1] < CLONE_ARGS_SIZE_VER0)
            return -EINVAL;
        if (call->args[1] > PAGE_BYTES)
            return -E2BIG;
        if (!guest_read(args, call->args[0], MIN(call->args[1], sizeof *args)))
            return -EFAULT;
        if (!args->stack != !args->stack_size)
            return -EINVAL;
        request->sp = args->stack + args->stack_size;
    }
    uint64_t flags = args->flags;
    if (((flags & CLONE_THREAD) && !(flags & CLONE_SIGHAND)) ||
        ((flags & CLONE_SIGHAND) && !(flags & CLONE_VM)))
        return -EINVAL;
    return 0;
}

/* With no size to go by, only a mapping with a guard below it is taken for a stack of its own. */
static guest_addr stack_low_of(const struct request *request, guest_addr sp)
{
    struct mapping stack;
    struct mapping guard;
    if (!request->sp || !mapping_at(sp - 1, &stack))
        return sp;
    if (request->args.stack_size)
        return MAX(request->args.stack, stack.start);
    bool is_guarded = stack.kind == MAPPING_ANONYMOUS && mapping_at(stack.start - 1, &guard) &&
                      guard.protection == PROT_NONE && guard.end - guard.start <= LARGEST_GUARD;
    return is_guarded && stack.end - sp <= LARGEST_GUARD ? stack.start : sp;
}

static void set_child_registers(const struct request *request)
{
    if (request->sp)
        vcpu.cpu.gpr[RSP] = request->sp;
    if (request->args.flags & CLONE_SETTLS)
        vcpu.cpu.fs_base = request->args.tls;
}

static void store_tid(const struct clone_args *args, uint64_t flag, pid_t tid)
{
    if (args->flags & flag)
        give_to_guest(flag == CLONE_PARENT_SETTID ? args->parent_tid : args->child_tid, &tid, sizeof tid);
}

/* The engine's libc has told the kernel about its own words, in place of which come the guest's. */
static void register_exit_duties(const struct clone_args *args)
{
    KERNEL(SYS_set_tid_address, args->flags & CLONE_CHILD_CLEARTID ? args->child_tid : 0);
    KERNEL(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
}

long emulate_set_tid_address(const struct syscall *call)
{
    if (!task.thread.is_sharer)
        return kernel_call(call->number, call->args);
    task.sharer_clear_tid = call->args[0];
    return task.thread.tid;
}

static void inherit(const struct birth *birth)
{
    const struct task *parent = birth->parent;
    vcpu.cpu = parent->thread.vcpu->cpu;
    vcpu.cpu.gpr[RAX] = 0;
    set_child_registers(birth->request);
    vcpu.stack_high = vcpu.cpu.gpr[RSP];
    vcpu.stack_low = stack_low_of(birth->request, vcpu.stack_high);
    task.signals.actions = parent->signals.actions;
    task.signals.mask = parent->signals.mask;
    task.filters = parent->filters;
    if (birth->request->args.flags & CLONE_VFORK) {
        task.thread.alternate_stack = parent->thread.alternate_stack;
        task.thread.alternate_stack_size = parent->thread.alternate_stack_size;
        task.signals.alternate_flags = parent->signals.alternate_flags;
    }
    task_begin(parent);
}

static void announce(_Atomic uint32_t *word, uint32_t value)
{
    *word = value;
    futex_wake_all(word);
}

static uint32_t await(_Atomic uint32_t *word)
{
    while (!*word)
        futex_wait(word, 0);
    return *word;
}

/* Returns the new thread's tid once it has announced it, or -errno. */
static long create_engine_thread(struct birth *birth, void *(*body)(void *))
{
    birth->stack = engine_stack_map();
    if (!birth->stack)
        return -ENOMEM;
    translate_expect_threads();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, birth->stack + SIGNAL_STACK_BYTES, ENGINE_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, body, birth);
    pthread_attr_destroy(&attributes);
    if (error) {
        engine_stack_unmap(birth->stack);
        return -error;
    }
    return await(&birth->tid);
}

static void *run_thread(void *argument)
{
    struct birth *birth = argument;
    const struct clone_args *args = &birth->request->args;
    char *stack = birth->stack;
    task.thread.is_sharer = birth->parent->thread.is_sharer;
    inherit(birth);
    if (~args->flags & (CLONE_FS | CLONE_FILES))
        KERNEL(SYS_unshare, ~args->flags & (CLONE_FS | CLONE_FILES));
    register_exit_duties(args);
    store_tid(args, CLONE_PARENT_SETTID, task.thread.tid);
    store_tid(args, CLONE_CHILD_SETTID, task.thread.tid);
    announce(&birth->tid, task.thread.tid);
    signals_start(stack);
    task_run();
    engine_stack_abandon(stack);
    return NULL;
}

/* With a `body`, the child runs that on the stack in `args`. */
static long clone_raw(struct clone_args args, bool is_clone3, void (*body)(void *), void *argument)
{
    uint64_t words[6] = {args.flags | args.exit_signal, args.stack + args.stack_size, args.parent_tid,
                         args.child_tid, args.tls};
    if (is_clone3) {
        words[0] = (uint64_t)&args;
        words[1] = sizeof args;
    }
    long number = is_clone3 ? SYS_clone3 : SYS_clone;
    return body ? kernel_clone(number, words, body, argument) : kernel_call(number, words);
}

static void *lend_thread(void *argument)
{
    struct birth *birth = argument;
    struct loan loan = {
        .in_use = 1,
        .tls = (uint64_t)__builtin_thread_pointer(),
        .signal_stack = birth->stack,
        .stack_end = (char *)__builtin_frame_address(0) - LENDER_STACK_BYTES,
        .args = birth->request->args,
    };
    task.thread.is_sharer = true;
    inherit(birth);
    if (!(loan.args.flags & CLONE_SIGHAND)) {
        signals_copy_actions(loan.actions, task.signals.actions);
        task.signals.actions = loan.actions;
    }
    task.sharer_clear_tid = loan.args.flags & CLONE_CHILD_CLEARTID ? loan.args.child_tid : 0;
    task_leave();
    birth->loan = &loan;
    announce(&birth->tid, task.thread.tid);

    while (loan.in_use)
        futex_wait(&loan.in_use, 1);
    /* A kick must not reach the program that the sharer has become. */
    task.pid = getpid();
    task.thread.tid = gettid();
    task_enter();
    if (task.sharer_clear_tid && give_to_guest(task.sharer_clear_tid, &(pid_t){0}, sizeof(pid_t)) == 0)
        futex_wake_all(guest_pointer(task.sharer_clear_tid));
    free(task.exec_scratch);
    task_end();
    engine_stack_abandon(loan.signal_stack);
    if (loan.repaid)
        announce(loan.repaid, 1);
    return NULL;
}

static void run_sharer(void *argument)
{
    struct loan *loan = argument;
    task.pid = task.thread.tid = getpid();
    task_enter();
    if (loan->args.flags & CLONE_CLEAR_SIGHAND)
        signals_clear_handlers();
    signals_start(loan->signal_stack);
    store_tid(&loan->args, CLONE_CHILD_SETTID, task.pid);
    task_run();
}

static long start_sharer(const struct request *request, struct loan *loan)
{
    _Atomic uint32_t repaid = 0;
    bool waits = request->args.flags & CLONE_VFORK;
    loan->repaid = waits ? &repaid : NULL;
    struct clone_args args = request->args;
    args.flags = (args.flags & ~EMULATED_FLAGS) | CLONE_SETTLS | CLONE_CHILD_CLEARTID;
    args.tls = loan->tls;
    args.child_tid = (uint64_t)&loan->in_use;
    args.stack = (uint64_t)loan->signal_stack + SIGNAL_STACK_BYTES;
    args.stack_size = align_down((uint64_t)loan->stack_end, 16) - args.stack;
    task_leave();
    long pid = clone_raw(args, request->is_clone3, run_sharer, loan);
    if (pid < 0)
        announce(&loan->in_use, 0);
    if (waits)
        await(&repaid);
    task_enter();
    return pid;
}

static void become_forked_child(const struct request *request)
{
    translate_forked();
    task_forget_others();
    task.signals.held = 0;
    set_child_registers(request);
    register_exit_duties(&request->args);
    if (request->args.flags & CLONE_CLEAR_SIGHAND)
        signals_clear_handlers();
    process.debugger->forked();
    process.observer->forked();
}

static long fork_process(const struct request *request)
{
    struct clone_args args = request->args;
    args.flags &= ~(EMULATED_FLAGS | CLONE_VM);
    args.stack = args.stack_size = 0;
    threads_stop();
    locks_take_all();
    long pid;
    if (args.flags || args.exit_signal != SIGCHLD || args.set_tid_size)
        pid = clone_raw(args, request->is_clone3, NULL, NULL);
    else if ((pid = fork()) < 0)
        pid = -errno;
    locks_release_all();
    threads_resume();
    if (pid == 0)
        become_forked_child(request);
    return pid;
}

long emulate_clone(const struct syscall *call)
{
    struct request request;
    long result = read_request(call, &request);
    if (result < 0)
        return result;
    if (!signals_block_all())
        return RESULT_RESTART;
    uint64_t flags = request.args.flags;
    struct birth birth = {.request = &request, .parent = &task};
    bool forks = !(flags & CLONE_VM);
    if (flags & CLONE_THREAD) {
        result = create_engine_thread(&birth, run_thread);
    } else if (!forks) {
        result = create_engine_thread(&birth, lend_thread);
        /* No thread can be made once children are to go into a new PID namespace. */
        forks = result == -EINVAL && (flags & CLONE_VFORK);
        if (result >= 0)
            result = start_sharer(&request, birth.loan);
    }
    if (forks)
        result = fork_process(&request);
    signals_apply_mask();
    if (result == 0)
        store_tid(&request.args, CLONE_CHILD_SETTID, task.pid);
    return result;
}
