/* The guest's signals. Functions act on the calling thread.
 *
 * The kernel does the queueing and chooses the thread: the real mask is the guest's, but for the fault
 * signals, which the engine must always get. The engine catches every signal that the guest handles or would
 * die of, holds it, and blocks the rest until the thread reaches an instruction boundary and delivers it. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/layout.h"

enum { LAST_SIGNAL = 64 };

typedef uint64_t signal_set;
#define SIGNAL_BIT(number) ((signal_set)1 << ((number)-1))
#define FAULT_SIGNALS                                                                                        \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP))
#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

/* As the kernel lays it out. */
struct signal_action {
    uint64_t handler, flags, restorer;
    signal_set mask;
};

enum { HANDLER_DEFAULT, HANDLER_IGNORE };

struct signal_state {
    struct signal_action *actions; /* by number; one table for each process */
    signal_set mask;
    /* While a call such as sigsuspend has replaced the mask: the one to go back to. */
    bool has_saved_mask;
    signal_set saved_mask;
    unsigned alternate_flags;
    volatile uint32_t arrived; /* set by the engine's handler */
    _Atomic signal_set held;   /* caught and not yet delivered; really blocked meanwhile */
    siginfo_t held_info[LAST_SIGNAL + 1];
};

/* Adopts the dispositions and the mask that the process inherited, and leaves every signal blocked. */
void signals_init(void);
/* Starts taking signals, on `signal_stack`. */
void signals_start(char *signal_stack);
/* Really blocks everything, until signals_apply_mask. False, with nothing done, if a signal must be delivered
 * first. */
bool signals_block_all(void);
/* Makes the real mask agree with the guest's. */
void signals_apply_mask(void);
/* Sets the guest's mask. False, with nothing done, if a signal must be delivered first. */
bool signals_set_mask(signal_set mask);

/* Either pointer may be NULL. */
void signals_exchange_action(int number, const struct signal_action *wanted, struct signal_action *old);
void signals_copy_actions(struct signal_action to[LAST_SIGNAL + 1], const struct signal_action *from);
/* Resets every signal that has a handler to its default. */
void signals_clear_handlers(void);
/* Whether an instruction that faults on memory may be run again. Takes no lock. */
bool signals_handle_faults(void);
bool signal_would_kill(int number);
bool signal_dumps_core(int number);

/* Makes a running thread leave translate_run. The guest sees nothing. */
void signals_kick(pid_t pid, pid_t tid);

/* Whether the signal is a kick or the debugger's, and so not for the guest. */
bool signal_is_engines(const siginfo_t *info);

/* As if the kernel had just given the thread this signal. */
void signals_hold(const siginfo_t *info);
/* Removes a held signal that is in `set`. False if there is none. */
bool signals_take_held(signal_set set, siginfo_t *info);
/* Gives the held signals in `set` that the guest blocks back to the kernel, where a signalfd or another
 * thread can take them. If there are any it returns true, with them really blocked until signals_apply_mask.
 */
bool signals_return_blocked(signal_set set);
/* Whether a held signal is neither blocked nor ignored. */
bool signals_are_due(void);
void signals_deliver_held(void);
/* Delivers a signal that cannot wait: the guest dies of it if it is blocked or ignored. */
void signals_force(const siginfo_t *info);
/* The same for vcpu.fault, with the tool told first. */
void signals_deliver_fault(void);

/* Makes the real state that survives an exec the guest's; and undoes that. */
void signals_before_exec(void);
void signals_after_failed_exec(void);
/* For the end of the run. With `but_interrupt`, SIGINT ends the process at once, so that a person can cut a
 * long leak check short. */
void signals_shut_out(bool but_interrupt);
_Noreturn void signals_kill_process(int number);

/* signal_frame.c: builds the kernel's frame and sets the registers for the handler. False if the frame cannot
 * be written. */
bool signal_enter_handler(const siginfo_t *info, const struct signal_action *action, signal_set saved_mask);
