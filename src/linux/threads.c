/* The list of threads, their engine stacks, and stopping them all.
 *
 * A thread that waits in a system call counts as stopped where it is, and is held when the call returns. Only
 * a running thread is sent a signal, so no system call is ever cut short. A thread stores `is_running` and
 * then loads `stopper`, and the stopper does the reverse, so at least one of them sees the other. */
#include "linux/threads.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "linux/chaos.h"
#include "linux/process.h"
#include "linux/raw.h"
#include "linux/task.h"

enum { SHARERS_MAY_RUN = 1 << 30, MAPPED_STACK_BYTES = PAGE_BYTES + SIGNAL_STACK_BYTES + ENGINE_STACK_BYTES };
enum { SPARE_STACKS = 16 };

struct abandoned_stack {
    char *stack;
    pid_t tid;
};

PER_THREAD struct task task;
PER_THREAD struct thread *current_thread;

DEFINE_LOCK(list_lock, RANK_LEAF)
static ARRAY(struct task *) tasks; /* by id, from 1; NULL where an id is free */
static size_t first_free_slot, own_thread_count;
static _Atomic size_t listed_count;
static ARRAY(struct abandoned_stack) abandoned;

static _Atomic uint32_t stopper;  /* the id of the thread that stops the others, or 0 */
static _Atomic uint32_t progress; /* changes whenever the stopper should look again */
static unsigned stop_count, stop_depth;

/* Not private futexes: the kernel's wake at a task's end is a shared one. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen)
{
    KERNEL(SYS_futex, word, FUTEX_WAIT, seen);
}

void futex_wake_all(_Atomic uint32_t *word)
{
    KERNEL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void engine_stack_unmap(char *stack)
{
    munmap(stack - PAGE_BYTES, MAPPED_STACK_BYTES);
}

char *engine_stack_map(void)
{
    char *spare = NULL;
    lock_take(&list_lock);
    for (size_t i = abandoned.count; i-- > 0;) {
        if (KERNEL(SYS_tgkill, task.pid, abandoned.items[i].tid, 0) != -ESRCH || task.thread.is_sharer)
            continue;
        if (spare)
            engine_stack_unmap(spare);
        spare = abandoned.items[i].stack;
        abandoned.items[i] = abandoned.items[--abandoned.count];
        if (abandoned.count <= SPARE_STACKS)
            break;
    }
    lock_release(&list_lock);
    if (spare)
        return spare;
    char *pages = mmap(NULL, MAPPED_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    mprotect(pages, PAGE_BYTES, PROT_NONE);
    return pages + PAGE_BYTES;
}

void engine_stack_abandon(char *stack)
{
    lock_take(&list_lock);
    ARRAY_PUSH(&abandoned, (struct abandoned_stack){stack, gettid()});
    lock_release(&list_lock);
}

static bool is_held_by(uint32_t word)
{
    return word && (word & ~SHARERS_MAY_RUN) != task.thread.id &&
           !(task.thread.is_sharer && (word & SHARERS_MAY_RUN));
}

static void tell_stopper(void)
{
    progress++;
    futex_wake_all(&progress);
}

bool task_leave(void)
{
    task.is_running = false;
    if (LIKELY(!is_held_by(stopper)))
        return true;
    tell_stopper();
    return false;
}

void task_enter(void)
{
    task.is_running = true;
    for (uint32_t word; UNLIKELY(is_held_by(word = stopper));) {
        task.is_running = false;
        tell_stopper();
        futex_wait(&stopper, word);
        task.is_running = true;
    }
}

static bool kick_running_threads(void)
{
    bool any = false;
    lock_take(&list_lock);
    for (size_t i = 0; i < tasks.count; i++) {
        struct task *other = tasks.items[i];
        if (!other || other == &task || !other->is_running)
            continue;
        any = true;
        if (other->kicked_for != stop_count)
            signals_kick(other->pid, other->thread.tid);
        other->kicked_for = stop_count;
    }
    lock_release(&list_lock);
    return any;
}

bool threads_are_stopped(void)
{
    return (stopper & ~SHARERS_MAY_RUN) == task.thread.id;
}

bool threads_try_stop(void)
{
    if (!threads_are_stopped()) {
        if (!atomic_compare_exchange_strong(&stopper, &(uint32_t){0}, task.thread.id))
            return false;
        stop_count++;
        for (uint32_t seen; seen = progress, kick_running_threads();)
            futex_wait(&progress, seen);
    }
    stop_depth++;
    return true;
}

void threads_stop(void)
{
    while (!threads_try_stop())
        task_enter();
}

void threads_resume(void)
{
    if (--stop_depth == 0) {
        stopper = 0;
        futex_wake_all(&stopper);
    }
}

void threads_release_sharers(void)
{
    stopper |= SHARERS_MAY_RUN;
    futex_wake_all(&stopper);
}

void threads_for_each(void (*visit)(struct thread *, void *), void *context)
{
    bool needs_lock = stopper != task.thread.id;
    if (needs_lock)
        lock_take(&list_lock);
    for (size_t i = 0; i < tasks.count; i++)
        if (tasks.items[i])
            visit(&tasks.items[i]->thread, context);
    if (needs_lock)
        lock_release(&list_lock);
}

size_t threads_count(void)
{
    return listed_count;
}

unsigned thread_with_stack_at(guest_addr address)
{
    unsigned id = 0;
    lock_take(&list_lock);
    for (size_t i = 0; i < tasks.count && !id; i++) {
        const struct vcpu *other = tasks.items[i] ? tasks.items[i]->thread.vcpu : NULL;
        if (other && address >= other->stack_low && address < other->stack_high)
            id = i + 1;
    }
    lock_release(&list_lock);
    return id;
}

void task_begin(const struct task *parent)
{
    task.thread.vcpu = &vcpu;
    task.thread.tid = gettid();
    task.pid = getpid();
    task.is_running = true;
    current_thread = &task.thread;
    translate_thread_start();

    lock_take(&list_lock);
    while (first_free_slot < tasks.count && tasks.items[first_free_slot])
        first_free_slot++;
    if (first_free_slot == tasks.count)
        ARRAY_PUSH(&tasks, NULL);
    tasks.items[first_free_slot] = &task;
    task.thread.id = first_free_slot + 1;
    own_thread_count += !task.thread.is_sharer;
    listed_count++;
    lock_release(&list_lock);
    if (parent && !task.thread.is_sharer)
        chaos_note_thread();

    process.observer->thread_named(task.thread.id, NULL);
    if (process.tool->thread_started)
        task.thread.tool_state = process.tool->thread_started(parent ? parent->thread.tool_state : NULL);
}

bool task_end(void)
{
    lock_take(&list_lock);
    bool is_last = !task.thread.is_sharer && own_thread_count == 1;
    own_thread_count -= !task.thread.is_sharer && !is_last;
    lock_release(&list_lock);
    if (is_last)
        return false;
    if (process.tool->thread_ending)
        process.tool->thread_ending();
    translate_thread_end();

    lock_take(&list_lock);
    tasks.items[task.thread.id - 1] = NULL;
    listed_count--;
    first_free_slot = MIN(first_free_slot, task.thread.id - 1);
    lock_release(&list_lock);
    if (stopper)
        tell_stopper();
    return true;
}

void task_forget_others(void)
{
    task.pid = task.thread.tid = getpid();
    task.thread.is_sharer = false;
    for (size_t i = 0; i < tasks.count; i++) {
        struct task *other = tasks.items[i];
        if (!other || other == &task)
            continue;
        tasks.items[i] = NULL;
        if (process.tool->thread_lost)
            process.tool->thread_lost(other->thread.tool_state);
    }
    /* Their engine stacks stay mapped: after a raw clone the engine's libc still lists them. */
    abandoned.count = first_free_slot = 0;
    listed_count = own_thread_count = 1;
}
