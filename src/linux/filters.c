#include "linux/filters.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/task.h"

enum { LARGEST_ERRNO = 4095, CODE_SECCOMP = 1 };

/* Lasts for the whole run. */
struct filter {
    const struct filter *older;
    bool is_strict;
    unsigned short length;
    struct sock_filter code[];
};

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
    const struct seccomp_data *data;
};

static uint32_t load(const struct machine *machine, const struct sock_filter *step)
{
    switch (BPF_MODE(step->code)) {
    case BPF_ABS:
        return ((const uint32_t *)machine->data)[step->k / sizeof(uint32_t)];
    case BPF_MEM:
        return machine->memory[step->k];
    case BPF_LEN:
        return sizeof *machine->data;
    default:
        return step->k;
    }
}

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << (operand & 31);
    case BPF_RSH:
        return a >> (operand & 31);
    default:
        return -a;
    }
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return a == operand ? step->jt : step->jf;
    case BPF_JGT:
        return a > operand ? step->jt : step->jf;
    case BPF_JGE:
        return a >= operand ? step->jt : step->jf;
    case BPF_JSET:
        return a & operand ? step->jt : step->jf;
    default:
        return step->k;
    }
}

static uint32_t run_filter(const struct filter *filter, const struct seccomp_data *data)
{
    struct machine machine = {.data = data};
    for (const struct sock_filter *step = filter->code;; step++) {
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            machine.a = load(&machine, step);
            break;
        case BPF_LDX:
            machine.x = load(&machine, step);
            break;
        case BPF_ST:
            machine.memory[step->k] = machine.a;
            break;
        case BPF_STX:
            machine.memory[step->k] = machine.x;
            break;
        case BPF_ALU:
            if (BPF_OP(step->code) == BPF_DIV && !operand)
                return SECCOMP_RET_KILL_THREAD;
            machine.a = calculate(BPF_OP(step->code), machine.a, operand);
            break;
        case BPF_JMP:
            step += jump_distance(step, machine.a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? machine.a : step->k;
        default:
            if (BPF_MISCOP(step->code) == BPF_TAX)
                machine.x = machine.a;
            else
                machine.a = machine.x;
        }
    }
}

static bool is_valid_step(const struct sock_filter *step, size_t steps_after)
{
    switch (BPF_CLASS(step->code)) {
    case BPF_LD:
    case BPF_LDX:
        if (BPF_MODE(step->code) == BPF_ABS)
            return step->code == (BPF_LD | BPF_ABS) && step->k < sizeof(struct seccomp_data) &&
                   step->k % 4 == 0;
        if (BPF_MODE(step->code) == BPF_MEM)
            return step->k < BPF_MEMWORDS;
        return BPF_MODE(step->code) == BPF_IMM || BPF_MODE(step->code) == BPF_LEN;
    case BPF_ST:
    case BPF_STX:
        return step->k < BPF_MEMWORDS;
    case BPF_ALU:
        return BPF_OP(step->code) != BPF_MOD && BPF_OP(step->code) <= BPF_XOR;
    case BPF_JMP:
        return BPF_OP(step->code) <= BPF_JSET &&
               (BPF_OP(step->code) == BPF_JA ? step->k : MAX(step->jt, step->jf)) < steps_after;
    default:
        return true;
    }
}

static bool is_valid(const struct filter *filter)
{
    for (size_t i = 0; i < filter->length; i++)
        if (!is_valid_step(&filter->code[i], filter->length - i - 1))
            return false;
    return BPF_CLASS(filter->code[filter->length - 1].code) == BPF_RET;
}

static uint32_t verdict_on(const struct syscall *call)
{
    struct seccomp_data data = {
        .nr = (int)call->number, .arch = AUDIT_ARCH_X86_64, .instruction_pointer = vcpu.cpu.rip};
    memcpy(data.args, call->args, sizeof data.args);
    uint32_t verdict = SECCOMP_RET_ALLOW;
    for (const struct filter *filter = task.filters; filter; filter = filter->older) {
        uint32_t next = run_filter(filter, &data);
        if ((int32_t)(next & SECCOMP_RET_ACTION_FULL) < (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
            verdict = next;
    }
    return verdict;
}

bool seccomp_allows(const struct syscall *call)
{
    long number = call->number;
    if (task.filters->is_strict) {
        if (number != SYS_read && number != SYS_write && number != SYS_exit && number != SYS_rt_sigreturn)
            process_die(&(siginfo_t){.si_signo = SIGKILL, .si_code = SI_KERNEL});
        return true;
    }
    uint32_t verdict = verdict_on(call);
    siginfo_t info = {
        .si_signo = SIGSYS, .si_code = CODE_SECCOMP, .si_errno = (int)(verdict & SECCOMP_RET_DATA)};
    info.si_call_addr = guest_pointer(vcpu.cpu.rip);
    info.si_syscall = (int)number;
    info.si_arch = AUDIT_ARCH_X86_64;
    switch (verdict & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return true;
    case SECCOMP_RET_ERRNO:
        vcpu.cpu.gpr[RAX] = -(uint64_t)MIN(info.si_errno, LARGEST_ERRNO);
        return false;
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_USER_NOTIF:
        vcpu.cpu.gpr[RAX] = (uint64_t)-ENOSYS;
        return false;
    case SECCOMP_RET_TRAP:
        signals_force(&info);
        return false;
    default:
        process_die(&info);
    }
}

static void share_filters(struct thread *thread, void *unused)
{
    (void)unused;
    struct task *other = (struct task *)thread;
    if (other->pid == task.pid)
        other->filters = task.filters;
}

static long add_filter(uint64_t flags, guest_addr program_at)
{
    struct sock_fprog program;
    /* Nobody could be listening for a filter that the kernel does not run. */
    if (flags & ~(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW |
                  SECCOMP_FILTER_FLAG_TSYNC_ESRCH))
        return -EINVAL;
    if (!program_at || !guest_read(&program, program_at, sizeof program))
        return -EFAULT;
    if (!program.len || program.len > BPF_MAXINSNS)
        return -EINVAL;
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 && KERNEL(SYS_geteuid) != 0)
        return -EACCES;
    size_t bytes = program.len * sizeof(struct sock_filter);
    struct filter *filter = allocate(sizeof *filter + bytes);
    filter->length = program.len;
    filter->older = task.filters;
    bool is_readable = guest_read(filter->code, (guest_addr)program.filter, bytes);
    if (!is_readable || !is_valid(filter)) {
        free(filter);
        return is_readable ? -EINVAL : -EFAULT;
    }
    task.filters = filter;
    if (flags & SECCOMP_FILTER_FLAG_TSYNC)
        threads_for_each(share_filters, NULL);
    return 0;
}

static long become_strict(void)
{
    static const struct filter strict = {.is_strict = true};
    if (task.filters)
        return -EINVAL;
    task.filters = &strict;
    return 0;
}

long emulate_seccomp(const struct syscall *call)
{
    if (call->args[0] == SECCOMP_SET_MODE_FILTER)
        return add_filter(call->args[1], call->args[2]);
    if (call->args[0] == SECCOMP_SET_MODE_STRICT)
        return call->args[1] || call->args[2] ? -EINVAL : become_strict();
    return pass_to_kernel(call);
}

long seccomp_prctl(const struct syscall *call)
{
    if (call->args[0] == PR_GET_SECCOMP)
        return task.filters ? SECCOMP_MODE_FILTER : pass_to_kernel(call);
    if (call->args[1] == SECCOMP_MODE_FILTER)
        return add_filter(0, call->args[2]);
    return call->args[1] == SECCOMP_MODE_STRICT ? become_strict() : -EINVAL;
}

static long impose(const struct filter *filter)
{
    if (!filter)
        return 0;
    long result = impose(filter->older);
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
    return result < 0 ? result : KERNEL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

long seccomp_impose(void)
{
    return impose(task.filters);
}
