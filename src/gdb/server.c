#include "gdb/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "gdb/channel.h"
#include "gdb/documents.h"
#include "gdb/jit.h"
#include "gdb/monitor.h"
#include "gdb/requests.h"
#include "gdb/terminal.h"
#include "gdb/watchpoints.h"
#include "linux/task.h"
#include "report/report.h"
#include "translate/debug.h"

enum { COMMAND_TIMEOUT_MILLISECONDS = 5000, GDB_CHECK_MILLISECONDS = 200 };

static struct connection *_Atomic debugger;   /* changes only while the threads are stopped */
static _Atomic uint64_t bells[BELL_MASK + 1]; /* by kind: the number of the latest ring */
static atomic_bool must_stop_waiting;
static bool has_started_gdb, has_had_debugger;
static struct {
    int status, fatal_signal;
} end;

/* The signal that the debugger has itself sent the thread, and need not hear of. */
static PER_THREAD int approved_signal;
static PER_THREAD bool made_syscall;

static bool is_wanted(void)
{
    return debugger || bells[BELL_COMMANDS] || bells[BELL_DEBUGGER] || stops_must_hold() ||
           monitor_has_errand();
}

static bool may_stop(void)
{
    return options.vgdb != VGDB_NO && current_thread && !current_thread->is_sharer && !threads_are_stopped();
}

static bool claims_signal(const siginfo_t *info)
{
    /* Ctrl-C reaches all of the terminal's processes, and is meant for gdb. */
    if (info->si_signo == SIGINT && info->si_code == SI_KERNEL && debugger && terminal_has_gdb())
        return true;
    if (info->si_signo != BELL_SIGNAL || info->si_code != BELL_CODE)
        return false;
    uint64_t number = (uint64_t)info->si_value.sival_ptr;
    if (options.vgdb != VGDB_NO && !task.thread.is_sharer) {
        bells[number & BELL_MASK] = number;
        debugger_is_active = true;
    }
    return true;
}

/* --- Connections. The threads are stopped for these. --- */

static void serve_commands(uint64_t number)
{
    struct connection *client = connection_open(number, false);
    if (!client)
        return;
    for (enum reception reception = RECEIVED; reception <= INTERRUPTED;) {
        stops_clear_interrupt();
        reception = connection_receive(client, COMMAND_TIMEOUT_MILLISECONDS);
        const char *packet = client->reader.payload;
        if (reception != RECEIVED)
            continue;
        if (take_prefix(&packet, "qRcmd,") && monitor_serve(client, packet))
            connection_send(client, "OK", 2);
        else
            connection_send(client, "E01", 3);
    }
    monitor_disconnected(client);
    connection_close(client);
    vcpu.interrupted = 1;
}

static void answer_bells(void)
{
    uint64_t number = atomic_exchange(&bells[BELL_COMMANDS], 0);
    if (number)
        serve_commands(number);
    number = debugger ? atomic_exchange(&bells[BELL_DEBUGGER], 0) : 0;
    if (number)
        connection_open(number, true);
}

static bool attach(void)
{
    uint64_t number = atomic_exchange(&bells[BELL_DEBUGGER], 0);
    debugger = number ? connection_open(number, false) : NULL;
    if (debugger) {
        has_had_debugger = true;
        translate_keep_flags(true);
        requests_begin();
    }
    return debugger;
}

static void remove_points(void)
{
    translate_clear_breakpoints();
    watchpoints_clear();
}

static bool expects_debugger(void)
{
    return options.vgdb_error != VGDB_ERROR_NEVER || options.vgdb_stop_at;
}

static void disconnect(void)
{
    if (!debugger)
        return;
    remove_points();
    translate_keep_flags(expects_debugger());
    jit_end();
    monitor_disconnected(debugger);
    connection_close(debugger);
    debugger = NULL;
}

/* --- Stops. --- */

static bool holds_fatal_signal(void)
{
    for (signal_set due = task.signals.held & ~task.signals.mask; due; due &= due - 1)
        if (signal_would_kill(__builtin_ffsl((long)due)))
            return true;
    return false;
}

static void say_how_to_attach(const char *announcement)
{
    char *program = control_program();
    log_line("Stopped %s. To debug, run:\n  gdb -ex 'target remote | %s --pid=%d'\n"
             "To go on without gdb, run:\n  %s --pid=%d v.wait\n",
             announcement, program, getpid(), program, getpid());
    free(program);
}

static void await_debugger(const char *announcement)
{
    if (options.gdb && !has_started_gdb)
        terminal_start_gdb();
    else if (!options.gdb && (!options.launched_with_multi || has_had_debugger))
        say_how_to_attach(announcement);
    has_started_gdb = options.gdb;
    must_stop_waiting = false;
    monitor_take_release();
    for (;;) {
        answer_bells();
        stops_clear_interrupt();
        terminal_await_gdb(0);
        if (attach() || monitor_take_release() || must_stop_waiting || holds_fatal_signal() ||
            (options.gdb && !terminal_has_gdb()))
            return;
        if (!bells[BELL_COMMANDS])
            connection_receive(NULL, options.gdb ? GDB_CHECK_MILLISECONDS : -1);
    }
}

static enum outcome converse(void)
{
    enum outcome outcome = STAY_STOPPED;
    while (outcome == STAY_STOPPED) {
        stops_clear_interrupt();
        answer_bells();
        enum reception reception = connection_receive(debugger, -1);
        outcome = reception == RECEIVED ? requests_serve(debugger)
                  : reception == CLOSED ? DETACH
                                        : STAY_STOPPED;
    }
    return outcome;
}

static void set_action(struct thread *thread, void *action)
{
    debugged_of(thread)->action = *(enum action *)action;
}

static void restore_action(struct thread *thread, void *unused)
{
    (void)unused;
    debugged_of(thread)->action = debugged_of(thread)->last_action;
}

void conduct(const struct stop *stop)
{
    if (debugger && watchpoint_is_gone(stop)) {
        debugged_for_each(restore_action, NULL);
        return;
    }
    bool is_awaited = debugger;
    if (!debugger && !attach() && stop->announcement)
        await_debugger(stop->announcement);
    if (debugger)
        requests_stopped(debugger, stop, is_awaited);
    if (debugger && converse() == RESUME) {
        watchpoints_arm();
        bells[BELL_LOOK] = BELL_LOOK;
        return;
    }
    /* A signal that the guest was about to get is not lost with the debugger. */
    if (debugged.holds_signal)
        debugged.signal = stop->signal;
    disconnect();
    debugged_for_each(set_action, &(enum action){ACTION_CONTINUE});
}

/* Answers the rings that need no stop, and returns the stop that one needs, or NULL. */
static const struct stop *hear_bells(void)
{
    static const struct stop attached = {.signal = SIGTRAP, .is_repeatable = true};
    static const struct stop interrupted = {.signal = SIGINT, .is_repeatable = true};
    if (bells[BELL_COMMANDS] || (debugger && bells[BELL_DEBUGGER])) {
        threads_stop();
        answer_bells();
        threads_resume();
    }
    if (!debugger)
        return bells[BELL_DEBUGGER] ? &attached : NULL;
    /* No other thread reads the connection unless it has first stopped this one. */
    return atomic_exchange(&bells[BELL_LOOK], 0) && connection_has_input(debugger) ? &interrupted : NULL;
}

const struct stop *woken_while_parked(void)
{
    bool is_dying = !debugger && holds_fatal_signal() && !atomic_exchange(&must_stop_waiting, true);
    bool has_caller = bells[BELL_COMMANDS] || bells[BELL_DEBUGGER];
    if (is_dying || has_caller)
        stops_wake_conductor();
    if (stops_have_conductor() || debugged.action != ACTION_STAY || !(has_caller || bells[BELL_LOOK]))
        return NULL;
    task_enter();
    return hear_bells();
}

/* --- Running the guest. --- */

static void send_chosen_signal(void)
{
    siginfo_t info = {.si_signo = debugged.signal, .si_code = SI_USER};
    signals_hold(reported_signal.si_signo == info.si_signo ? &reported_signal : &info);
    approved_signal = debugged.signal;
    debugged.signal = 0;
    debugged.has_stepped = debugged.action == ACTION_STEP;
}

static bool passes_signal(siginfo_t *info)
{
    bool is_approved = info->si_signo == approved_signal;
    approved_signal = is_approved ? 0 : approved_signal;
    if (!debugger || !may_stop() || is_approved ||
        (requests_pass_signal(info->si_signo) && debugged.action != ACTION_STEP))
        return true;
    reported_signal = *info;
    debugged.holds_signal = true;
    stops_hold_in_place(&(struct stop){.signal = info->si_signo});
    debugged.holds_signal = false;
    if (debugged.signal != info->si_signo)
        return false;
    debugged.signal = 0;
    debugged.has_stepped = debugged.action == ACTION_STEP;
    return true;
}

/* A replaced function has no inside to stop in, so a step that reaches one runs it too. */
static enum stop_reason step(void)
{
    enum stop_reason reason = watchpoints_step();
    if (debugged.action != ACTION_STEP)
        return reason;
    if (reason == STOP_INTERRUPTED && translate_is_replaced(vcpu.cpu.rip) && !is_breakpoint(vcpu.cpu.rip))
        reason = watchpoints_step();
    debugged.has_stepped = debugged.action == ACTION_STEP;
    return reason;
}

static enum stop_reason run_sharer(void)
{
    enum stop_reason reason = watchpoints_need_step() ? watchpoints_step() : translate_run();
    return reason == STOP_BREAKPOINT ? translate_step() : reason;
}

/* True if the thread was held. */
static bool hold_if_due(void)
{
    static const struct stop stepped = {.signal = SIGTRAP, .is_repeatable = true};
    struct stop hit;
    const struct stop *stop = stops_must_hold() ? NULL : hear_bells();
    if (!stop && watchpoints_take_hit(&hit) && debugger)
        stop = &hit;
    if (!stop && debugged.has_stepped && debugger)
        stop = &stepped;
    if (!stop && !stops_must_hold())
        return false;
    stops_hold(stop);
    return true;
}

static enum stop_reason run(void)
{
    static const struct stop breakpoint = {.signal = SIGTRAP, .reason = "swbreak:", .is_repeatable = true};
    if (current_thread->is_sharer)
        return run_sharer();
    if (made_syscall)
        watchpoints_after_syscall();
    made_syscall = false;
    if (hold_if_due())
        return STOP_INTERRUPTED;
    if (debugged.signal) {
        send_chosen_signal();
        return STOP_INTERRUPTED;
    }
    if (monitor_has_errand() && debugged.action == ACTION_CONTINUE)
        monitor_retry_errand();
    if (!is_wanted()) {
        debugger_is_active = false;
        if (is_wanted())
            debugger_is_active = true;
    }
    enum stop_reason reason =
        debugged.action == ACTION_STEP || watchpoints_need_step() ? step() : translate_run();
    made_syscall = reason == STOP_SYSCALL;
    if (reason == STOP_BREAKPOINT && debugged.action == ACTION_STEP)
        debugged.has_stepped = true;
    else if (reason == STOP_BREAKPOINT)
        stops_hold(&breakpoint);
    return reason;
}

/* --- Events. --- */

static void stop_here(int signal, const char *announcement)
{
    if (!may_stop() || log_is_captured() || (options.gdb && has_started_gdb && !debugger))
        return;
    /* gdb would take a trap for the end of its step, and go on. */
    if (debugged.action == ACTION_STEP)
        signal = 0;
    stops_hold_in_place(&(struct stop){.signal = signal, .announcement = announcement});
    /* What was under way completes a step. */
    debugged.has_stepped = debugged.action == ACTION_STEP;
}

static void error_shown(unsigned count)
{
    if (count >= options.vgdb_error)
        stop_here(SIGTRAP, "at the error");
}

static bool stops_at(enum stop_event event)
{
    return options.vgdb_stop_at >> event & 1;
}

static void failed(void)
{
    internal_error_hook = NULL;
    if (!stops_at(STOP_AT_VALGRINDABEXIT))
        return;
    if (may_stop())
        signals_apply_mask();
    stop_here(SIGTRAP, "at vigil's own fault");
}

static void started(void)
{
    if (options.vgdb == VGDB_NO)
        return;
    marker_show();
    error_shown_hook = error_shown;
    internal_error_hook = failed;
    translate_keep_flags(expects_debugger());
    if (options.vgdb_error == 0 || options.launched_with_multi || stops_at(STOP_AT_STARTUP))
        stops_hold(&(struct stop){.signal = SIGTRAP, .announcement = "at the start"});
}

static void ending(int status, int fatal_signal)
{
    bool is_crash = fatal_signal && signal_dumps_core(fatal_signal);
    bool is_asked_for =
        stops_at(STOP_AT_EXIT) || (stops_at(STOP_AT_ABEXIT) && ((uint8_t)status || fatal_signal));
    if (is_asked_for || (options.gdb && is_crash && !debugger))
        stop_here(fatal_signal && !debugger ? fatal_signal : SIGTRAP, "at the end");
    threads_stop();
    marker_hide();
    remove_points();
    end.status = status;
    end.fatal_signal = fatal_signal;
}

static void ended(void)
{
    if (debugger)
        requests_ended(debugger, end.status, end.fatal_signal);
    /* The shell must not take the terminal back from gdb. */
    terminal_await_gdb(-1);
}

static void forked(void)
{
    for (size_t i = 0; i < COUNT_OF(bells); i++)
        bells[i] = 0;
    stops_forked();
    disconnect();
    terminal_forget_gdb();
    if (options.vgdb != VGDB_NO)
        marker_show();
}

static void exec_starting(void)
{
    static const char farewell[] = "The program is executing another, and leaves the debugger.\n";
    marker_hide();
    if (debugger)
        connection_print(debugger, farewell, sizeof farewell - 1);
}

static void exec_failed(void)
{
    if (options.vgdb != VGDB_NO)
        marker_show();
}

const struct debugger gdb_server = {
    .started = started,
    .claims_signal = claims_signal,
    .run = run,
    .passes_signal = passes_signal,
    .client_request = monitor_client_request,
    .ending = ending,
    .ended = ended,
    .forked = forked,
    .exec_starting = exec_starting,
    .exec_failed = exec_failed,
};
