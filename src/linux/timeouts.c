#include "linux/timeouts.h"

#include <linux/futex.h>
#include <time.h>

#include "linux/mappings.h"
#include "linux/raw.h"

enum { MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND };

/* The calls with a relative timeout that the kernel does not count down in place. */
static const struct {
    uint8_t argument; /* from 1 */
    bool in_milliseconds;
} timeouts[] = {
    [SYS_poll] = {3, true},          [SYS_epoll_wait] = {4, true},       [SYS_epoll_pwait] = {4, true},
    [SYS_epoll_pwait2] = {4, false}, [SYS_nanosleep] = {1, false},       [SYS_clock_nanosleep] = {3, false},
    [SYS_futex] = {4, false},        [SYS_rt_sigtimedwait] = {3, false}, [SYS_semtimedop] = {4, false},
    [SYS_io_getevents] = {5, false},
};

static PER_THREAD struct {
    guest_addr pc, sp; /* of the call */
    int64_t deadline;
    bool is_timed, was_interrupted;
    struct syscall shortened;
    struct timespec left;
} wait;

static bool is_relative(const struct syscall *call)
{
    if (call->number == SYS_futex)
        return ((int)call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    clockid_t clock = (clockid_t)call->args[0];
    return call->number != SYS_clock_nanosleep ||
           (!(call->args[1] & TIMER_ABSTIME) &&
            (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME));
}

/* In nanoseconds; not above 0 if there is nothing to count down. */
static int64_t length_of(uint64_t argument, bool in_milliseconds)
{
    struct timespec time;
    if (in_milliseconds)
        return (int64_t)(int)argument * MILLISECOND;
    if (!argument || !guest_read(&time, argument, sizeof time) || (uint64_t)time.tv_sec > INT32_MAX ||
        (uint64_t)time.tv_nsec >= SECOND)
        return 0;
    return time.tv_sec * SECOND + time.tv_nsec;
}

const struct syscall *timeout_begin(const struct syscall *call)
{
    size_t number = call->number;
    wait.is_timed = false;
    if (LIKELY(number >= COUNT_OF(timeouts) || !timeouts[number].argument || !is_relative(call)))
        return call;
    unsigned index = timeouts[number].argument - 1;
    int64_t length = length_of(call->args[index], timeouts[number].in_milliseconds);
    bool resumes = wait.was_interrupted && wait.pc == vcpu.cpu.rip && wait.sp == vcpu.cpu.gpr[RSP];
    wait.was_interrupted = false;
    if (length <= 0)
        return call;
    int64_t now = (int64_t)clock_nanoseconds(CLOCK_MONOTONIC);
    wait.is_timed = true;
    if (!resumes) {
        wait.pc = vcpu.cpu.rip;
        wait.sp = vcpu.cpu.gpr[RSP];
        wait.deadline = now + length;
        return call;
    }
    int64_t left = MAX(wait.deadline - now, 0);
    wait.left = (struct timespec){left / SECOND, left % SECOND};
    wait.shortened = *call;
    wait.shortened.args[index] = timeouts[number].in_milliseconds
                                     ? (uint64_t)(left + MILLISECOND - 1) / MILLISECOND
                                     : (uint64_t)&wait.left;
    return &wait.shortened;
}

void timeout_interrupted(void)
{
    wait.was_interrupted |= wait.is_timed;
}
