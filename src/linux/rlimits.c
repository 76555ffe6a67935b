#include "linux/rlimits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/options.h"
#include "linux/emulate.h"
#include "linux/process.h"
#include "linux/space.h"
#include "linux/task.h"

#define UNLIMITED_STACK_BYTES (4UL << 30)

enum { VIRTUAL_LIMIT_COUNT = 2 };

static const int virtual_resources[VIRTUAL_LIMIT_COUNT] = {RLIMIT_AS, RLIMIT_DATA};
static struct rlimit process_limits[VIRTUAL_LIMIT_COUNT];

/* A sharer is another process, with limits of its own from its first change on. */
static PER_THREAD struct rlimit sharer_limits[VIRTUAL_LIMIT_COUNT];
static PER_THREAD bool has_sharer_limits;

static struct rlimit *own_limits(void)
{
    return has_sharer_limits ? sharer_limits : process_limits;
}

static void set_real_limit(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit real;
    getrlimit(resource, &real);
    hard = MIN(hard, real.rlim_max);
    if (real.rlim_cur != MIN(soft, hard) || real.rlim_max != hard)
        setrlimit(resource, &(struct rlimit){MIN(soft, hard), hard});
}

void limits_lift(void)
{
    for (int i = 0; i < VIRTUAL_LIMIT_COUNT; i++)
        set_real_limit(virtual_resources[i], RLIM_INFINITY, RLIM_INFINITY);
}

void limits_impose(bool for_good)
{
    for (int i = 0; i < VIRTUAL_LIMIT_COUNT; i++)
        set_real_limit(virtual_resources[i], own_limits()[i].rlim_cur,
                       for_good ? own_limits()[i].rlim_max : RLIM_INFINITY);
}

void limits_init(const char *description)
{
    for (int i = 0; i < VIRTUAL_LIMIT_COUNT; i++) {
        char *rest;
        process_limits[i].rlim_cur = strtoul(description, &rest, 16);
        process_limits[i].rlim_max = strtoul(rest, &rest, 16);
        description = rest;
    }
}

void limits_describe(char text[LIMITS_TEXT_BYTES])
{
    const struct rlimit *limits = own_limits();
    (void)snprintf(text, LIMITS_TEXT_BYTES, "%lx %lx %lx %lx", limits[0].rlim_cur, limits[0].rlim_max,
                   limits[1].rlim_cur, limits[1].rlim_max);
}

bool limits_allow(size_t total_bytes, size_t data_bytes)
{
    return total_bytes <= process_limits[0].rlim_cur && data_bytes <= process_limits[1].rlim_cur;
}

size_t limits_stack_bytes(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    if (options.main_stacksize)
        return options.main_stacksize;
    return limit.rlim_cur == RLIM_INFINITY ? UNLIMITED_STACK_BYTES : limit.rlim_cur;
}

static void move_stack_low(struct thread *thread, void *context)
{
    guest_addr low = *(guest_addr *)context;
    struct vcpu *other = thread->vcpu;
    if (other->stack_high != MAIN_STACK_END)
        return;
    if (other->stack_floor == other->stack_low)
        other->stack_floor = low;
    if (low < other->stack_low && process.tool->stack_grown)
        process.tool->stack_grown(low, other->stack_low - low);
    other->stack_low = low;
}

static void follow_stack_limit(void)
{
    threads_stop();
    guest_addr low = memory_size_main_stack(limits_stack_bytes());
    threads_for_each(move_stack_low, &low);
    threads_resume();
}

static long exchange_virtual_limit(int index, guest_addr wanted_at, guest_addr old_at)
{
    struct rlimit old = own_limits()[index];
    if (wanted_at) {
        struct rlimit wanted;
        if (!guest_read(&wanted, wanted_at, sizeof wanted))
            return -EFAULT;
        if (wanted.rlim_cur > wanted.rlim_max)
            return -EINVAL;
        if (wanted.rlim_max > old.rlim_max && KERNEL(SYS_geteuid) != 0)
            return -EPERM;
        if (task.thread.is_sharer && !has_sharer_limits) {
            memcpy(sharer_limits, process_limits, sizeof sharer_limits);
            has_sharer_limits = true;
        }
        own_limits()[index] = wanted;
    }
    return !old_at || guest_write(old_at, &old, sizeof old) ? 0 : -EFAULT;
}

long emulate_rlimit(const struct syscall *call)
{
    bool is_prlimit = call->number == SYS_prlimit64;
    pid_t pid = is_prlimit ? (pid_t)call->args[0] : 0;
    int resource = (int)call->args[is_prlimit];
    guest_addr wanted_at = call->number == SYS_getrlimit ? 0 : call->args[1 + is_prlimit];
    guest_addr old_at = call->number == SYS_setrlimit ? 0 : call->args[is_prlimit ? 3 : 1];
    if ((pid && pid != task.pid && pid != task.thread.tid) || (!wanted_at && !old_at))
        return pass_to_kernel(call);
    for (int i = 0; i < VIRTUAL_LIMIT_COUNT; i++)
        if (resource == virtual_resources[i])
            return exchange_virtual_limit(i, wanted_at, old_at);
    long result = pass_to_kernel(call);
    if (result == 0 && wanted_at && resource == RLIMIT_STACK && !task.thread.is_sharer &&
        !options.main_stacksize)
        follow_stack_limit();
    return result;
}
