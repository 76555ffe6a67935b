/* The core's own record of a guest thread, and the steps of its life. Functions act on the calling thread. */
#pragma once

#include <stdatomic.h>

#include "linux/signals.h"
#include "linux/threads.h"

struct task {
    struct thread thread;
    pid_t pid;
    bool has_exited;
    guest_addr sharer_clear_tid;
    void *exec_scratch; /* freed when a sharer is gone */
    /* False while it waits in the kernel or for a stop to end: its registers then hold still. */
    atomic_bool is_running;
    unsigned kicked_for; /* the last stop for which it was sent a signal */
    struct signal_state signals;
    const struct filter *_Atomic filters; /* seccomp's, newest first */
};

extern PER_THREAD struct task task;

/* An engine stack: [guard page][stack for signals][stack proper, with the thread's TLS at its top]. */
enum { SIGNAL_STACK_BYTES = 128 << 10, ENGINE_STACK_BYTES = 1 << 20 };
/* Returns the start of the signal stack, or NULL. */
char *engine_stack_map(void);
void engine_stack_unmap(char *stack);
/* Reuses or unmaps the stack once the calling thread has left the kernel's books. */
void engine_stack_abandon(char *stack);

/* Lists the thread as running and starts it in the translator and the tool. Fill the vcpu first. */
void task_begin(const struct task *parent);
/* The reverse, with all signals blocked. Does nothing and returns false for the last thread of the process.
 */
bool task_end(void);
/* In the child of a fork that was made with the threads stopped. */
void task_forget_others(void);

/* Bracket a wait. task_leave returns false if a stop is under way, whose signal may be about to arrive.
 * task_enter waits for the end of a stop, and may be called by itself for that. */
bool task_leave(void);
void task_enter(void);
/* The process is about to go, with its threads stopped, but its sharers must outlive it. */
void threads_release_sharers(void);

/* Runs the guest until the thread exits. */
void task_run(void);

/* Reports the signal, and ends the process by it. */
_Noreturn void process_die(const siginfo_t *info);

void futex_wait(_Atomic uint32_t *word, uint32_t seen);
void futex_wake_all(_Atomic uint32_t *word);
