/* A thread clears `is_parked` and then loads `conductor`, and the conductor does the reverse, so at least one
 * of them sees the other. */
#include "gdb/stops.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "gdb/x86/registers.h"
#include "linux/debugger.h"
#include "linux/raw.h"
#include "linux/task.h"
#include "translate/debug.h"

/* A thread that the kernel will not release, such as the parent of a vfork, is shown where it is. */
enum { KICK_INTERVAL_NANOSECONDS = 20000000, KICKS_FOR_A_SLEEPER = 50 };

/* A stop in place that the thread was sent away from. */
struct excursion {
    guest_addr pc, sp;
    bool is_over;
    struct excursion *outer;
};

PER_THREAD struct debugged_thread debugged;

static _Atomic uint32_t conductor;          /* its tid, or 0 */
static _Atomic uint32_t arrivals, releases; /* for the conductor and the parked to wait on */

/* Per-thread data lies at the same offsets in every thread. */
static void *in_thread(const struct thread *thread, const void *own)
{
    return (char *)thread->vcpu + ((const char *)own - (const char *)&vcpu);
}

struct debugged_thread *debugged_of(const struct thread *thread)
{
    return in_thread(thread, &debugged);
}

struct visitor {
    void (*visit)(struct thread *, void *);
    void *context;
};

static void visit_unless_sharer(struct thread *thread, void *context)
{
    const struct visitor *visitor = context;
    if (!thread->is_sharer)
        visitor->visit(thread, visitor->context);
}

void debugged_for_each(void (*visit)(struct thread *, void *), void *context)
{
    threads_for_each(visit_unless_sharer, &(struct visitor){visit, context});
}

bool stops_must_hold(void)
{
    return conductor || debugged.action == ACTION_STAY;
}

bool stops_have_conductor(void)
{
    return conductor;
}

void stops_wake_conductor(void)
{
    uint32_t tid = conductor;
    if (tid)
        signals_kick(task.pid, (pid_t)tid);
}

void stops_clear_interrupt(void)
{
    __atomic_store_n(&vcpu.interrupted, 0, __ATOMIC_SEQ_CST);
}

void stops_forked(void)
{
    conductor = 0;
    debugged.action = ACTION_CONTINUE;
}

static void announce(_Atomic uint32_t *word)
{
    ++*word;
    futex_wake_all(word);
}

struct muster {
    unsigned round;
    bool kicks, is_short;
};

static void call_in(struct thread *thread, void *context)
{
    struct muster *muster = context;
    const struct task *other = in_thread(thread, &task);
    if (other == &task || debugged_of(thread)->is_parked)
        return;
    if (muster->kicks)
        signals_kick(other->pid, thread->tid);
    muster->is_short |= other->is_running || muster->round < KICKS_FOR_A_SLEEPER;
}

static void gather(void)
{
    for (struct muster muster = {.kicks = true};; muster.round += muster.kicks) {
        uint32_t seen = arrivals;
        muster.is_short = false;
        debugged_for_each(call_in, &muster);
        if (!muster.is_short)
            return;
        task_leave();
        muster.kicks = KERNEL(SYS_futex, &arrivals, FUTEX_WAIT, seen,
                              (&(struct timespec){0, KICK_INTERVAL_NANOSECONDS})) == -ETIMEDOUT;
        task_enter();
    }
}

static void make_stay(struct thread *thread, void *unused)
{
    (void)unused;
    debugged_of(thread)->last_action = debugged_of(thread)->action;
    debugged_of(thread)->action = ACTION_STAY;
    debugged_of(thread)->has_stepped = false;
}

static bool try_to_conduct(const struct stop *stop)
{
    if (!atomic_compare_exchange_strong(&conductor, &(uint32_t){0}, task.thread.tid))
        return false;
    debugger_is_active = true;
    gather();
    threads_stop();
    debugged_for_each(make_stay, NULL);
    conduct(stop);
    conductor = 0;
    threads_resume();
    announce(&releases);
    return true;
}

/* Waits once: for the end of a stop, or for a signal. */
static void park(void)
{
    uint32_t seen = releases;
    debugged.is_parked = true;
    announce(&arrivals);
    task_leave();
    if (stops_must_hold())
        kernel_cancellable(&vcpu.interrupted, SYS_futex,
                           (uint64_t[6]){(uint64_t)&releases, FUTEX_WAIT, seen});
    stops_clear_interrupt();
}

/* Parks until the thread may go on, or has a stop to report that staying must not delay. */
static const struct stop *await_turn(void)
{
    const struct stop *urgent = NULL;
    while (!urgent && stops_must_hold()) {
        do {
            park();
            urgent = woken_while_parked();
        } while (!urgent && stops_must_hold());
        task_enter();
        debugged.is_parked = false;
    }
    return urgent;
}

void stops_hold(const struct stop *stop)
{
    uint32_t interrupted = vcpu.interrupted;
    guest_addr sp = vcpu.cpu.gpr[RSP];
    x87_save(debugged.x87);
    debugged.x87_is_edited = false;
    for (;;) {
        if (stop && stop->is_repeatable && stops_must_hold())
            stop = NULL;
        const struct stop *urgent = await_turn();
        if (urgent)
            try_to_conduct(urgent);
        else if (!stop)
            break;
        else if (try_to_conduct(stop))
            stop = NULL;
    }
    if (debugged.x87_is_edited)
        x87_load(debugged.x87);
    if (vcpu.cpu.gpr[RSP] != sp)
        translate_stack_edited();
    struct excursion *excursion = debugged.excursion;
    if (excursion && vcpu.cpu.rip == excursion->pc && vcpu.cpu.gpr[RSP] == excursion->sp)
        excursion->is_over = true;
    /* Translated code that is under way knows nothing of new breakpoints. */
    interrupted |= translate_is_running() || task.signals.held;
    __atomic_or_fetch(&vcpu.interrupted, interrupted, __ATOMIC_SEQ_CST);
    task_enter();
}

void stops_hold_in_place(const struct stop *stop)
{
    struct excursion excursion = {vcpu.cpu.rip, vcpu.cpu.gpr[RSP], false, debugged.excursion};
    debugged.excursion = &excursion;
    stops_hold(stop);
    if (!excursion.is_over)
        task_run_nested(&excursion.is_over);
    debugged.excursion = excursion.outer;
}
