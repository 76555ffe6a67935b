/* The two tools' hooks, and the commands that dump, zero and switch the instrumentation. */
#include "tools/callgrind/callgrind.h"

#include <stdlib.h>
#include <time.h>

#include "base/log.h"
#include "base/options.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "report/report.h"
#include "runtimes/steps.h"
#include "tools/callgrind/graph.h"
#include "tools/callgrind/monitor.h"
#include "tools/callgrind/patterns.h"
#include "tools/callgrind/profile.h"
#include "tools/callgrind/simulator.h"
#include "tools/callgrind/write.h"
#include "tools/callgrind/x86/instrument.h"

enum request {
    REQUEST_DUMP = 'C' << 24 | 'T' << 16,
    REQUEST_ZERO,
    REQUEST_TOGGLE,
    REQUEST_DUMP_AT,
    REQUEST_START,
    REQUEST_STOP,
    REQUEST_CACHEGRIND_START = 'C' << 24 | 'G' << 16,
    REQUEST_CACHEGRIND_STOP,
};

static uint64_t totals[EVENT_COUNT]; /* of all that was dumped */
static unsigned parts;
static unsigned switches; /* how often instrumentation was started */
static PER_THREAD unsigned switches_seen;

#define FOR_EACH_LEDGER(ledger)                                                                              \
    for (struct ledger *ledger = ledger_numbered(1); ledger; ledger = ledger_numbered(ledger->thread_id + 1))

/* --- Commands --- */

/* What the guest itself asks for concerns its thread alone, if threads are kept apart. */
static bool is_concerned(const struct ledger *ledger, bool by_guest)
{
    return !by_guest || !options.separate_threads || ledger == recorder.ledger;
}

static void settle(struct ledger *ledger)
{
    if (ledger->recorder)
        recorder_settle(ledger->recorder);
}

static void write_table(struct table *table, const struct part *part)
{
    table_finish(table);
    write_part(table, part);
    for (unsigned i = 0; i < events.count; i++)
        totals[i] += table->totals[i];
    table_free(table);
    *table = (struct table){0};
}

static void dump(const char *trigger, bool by_guest, bool is_last)
{
    threads_stop();
    bool separates = options.separate_threads && events.has_call_graph;
    struct part part = {.number = ++parts, .is_last = is_last, .trigger = trigger};
    struct table table = {0};
    FOR_EACH_LEDGER (ledger) {
        if (!is_concerned(ledger, by_guest))
            continue;
        settle(ledger);
        table_add(&table, ledger);
        if (!is_last)
            ledger_zero(ledger);
        part.thread_id = separates ? ledger->thread_id : 0;
        if (separates)
            write_table(&table, &part);
    }
    if (!separates)
        write_table(&table, &part);
    threads_resume();
}

static void dump_for(const char *cause, const char *detail, bool by_guest)
{
    char *trigger = format_string("%s%s", cause, detail);
    dump(trigger, by_guest, false);
    free(trigger);
}

static void zero(bool by_guest)
{
    threads_stop();
    FOR_EACH_LEDGER (ledger)
        if (is_concerned(ledger, by_guest)) {
            settle(ledger);
            ledger_zero(ledger);
        }
    threads_resume();
}

void profile_dump(const char *hint)
{
    if (events.count)
        dump_for(hint ? "dump " : "dump", hint ? hint : "", false);
}

void profile_zero(void)
{
    if (events.count)
        zero(false);
}

void profile_instrument(bool on)
{
    if (!events.count || on == instrumenting)
        return;
    threads_stop();
    if (on != instrumenting) {
        instrumenting = on;
        switches += on;
        translate_invalidate(0, GUEST_END);
        simulator_reset(true);
    }
    threads_resume();
}

static void allow_pauses(void)
{
    if (may_pause)
        return;
    threads_stop();
    may_pause = true;
    translate_invalidate(0, GUEST_END);
    threads_resume();
}

bool profile_is_instrumenting(void)
{
    return instrumenting;
}

static void add_open_call(struct open_call *call, const uint64_t *now, void *out)
{
    if (call->arc->callee->host)
        return;
    char *name = context_name(call->arc->callee);
    text_format(out, "  %s:", name);
    for (unsigned i = 0; i < events.count; i++)
        text_format(out, " %lu", clock_reading(now, i) - call->start[i]);
    text_add(out, "\n");
    free(name);
}

void profile_status(struct text *out)
{
    if (!events.count)
        return;
    threads_stop();
    text_format(out, "instrumentation: %s\nevents: %s\ndumps: %u\n", instrumenting ? "on" : "off",
                events.names, parts);
    FOR_EACH_LEDGER (ledger)
        if (ledger->recorder && instrumenting) {
            text_format(out, "thread %u: collection %s\n", ledger->thread_id,
                        ledger->recorder->is_paused ? "off" : "on");
            recorder_for_each_call(ledger->recorder, add_open_call, out);
        }
    threads_resume();
}

/* --- Following the guest --- */

/* Says whether calls are followed, and if they were not for a time, finds those that are open. */
static bool catch_up(void)
{
    if (UNLIKELY(switches_seen != switches) && instrumenting) {
        switches_seen = switches;
        simulator_reset(false);
        if (events.has_call_graph)
            recorder_rebuild();
    }
    return instrumenting && events.has_call_graph;
}

static void carry_out(const struct due *due)
{
    struct function *function = due->function;
    if (due->action == REMAKES) {
        translate_invalidate(function->start, function->end - function->start);
        function->was_remade = true;
    } else if (due->action == ZEROES_BEFORE) {
        zero(true);
    } else {
        dump_for(due->action == DUMPS_BEFORE ? "--dump-before=" : "--dump-after=", function->name, true);
    }
}

static void resuming(void)
{
    if (catch_up())
        recorder_resume();
    for (size_t i = 0; i < recorder.due.count; i++)
        carry_out(&recorder.due.items[i]);
    recorder.due.count = 0;
}

static void stack_switched(void)
{
    if (catch_up())
        recorder_rebuild();
}

static void signal_entered(guest_addr frame, size_t length)
{
    (void)frame, (void)length;
    if (catch_up())
        recorder_enter_handler();
}

static void signal_returned(guest_addr frame)
{
    (void)frame;
    if (catch_up())
        recorder_leave_handler();
}

/* --- System calls --- */

static PER_THREAD uint64_t syscall_started[2]; /* elapsed and CPU time; 0 if the call is not measured */

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    uint64_t unit = options.collect_systime == SYSTIME_NSEC   ? 1
                    : options.collect_systime == SYSTIME_USEC ? 1000
                                                              : 1000000;
    return (time.tv_sec * 1000000000UL + time.tv_nsec) / unit;
}

static void before_syscall(const struct syscall *call)
{
    (void)call;
    *syscall_started = 0;
    if (!event_in_use(SYSCALLS) || !instrumenting)
        return;
    recorder_add(syscall_instruction, SYSCALLS, 1);
    syscall_started[0] = read_clock(CLOCK_MONOTONIC);
    if (event_in_use(SYSCALL_CPU_TIME))
        syscall_started[1] = read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void after_syscall(const struct syscall *call)
{
    (void)call;
    if (!*syscall_started)
        return;
    /* In the child of a fork the thread's time has started afresh. */
    uint64_t used = event_in_use(SYSCALL_CPU_TIME) ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    recorder_add(syscall_instruction, SYSCALL_CPU_TIME, used - MIN(used, syscall_started[1]));
    recorder_add(syscall_instruction, SYSCALL_TIME, read_clock(CLOCK_MONOTONIC) - syscall_started[0]);
}

/* --- Requests --- */

static bool callgrind_request(const uint64_t words[6], uint64_t *answer)
{
    char hint[512] = "";
    switch (words[0]) {
    case REQUEST_DUMP:
        dump("Client Request", true, false);
        break;
    case REQUEST_DUMP_AT:
        guest_read_string(hint, words[1], sizeof hint - 1);
        dump_for("Client Request: ", hint, true);
        break;
    case REQUEST_ZERO:
        zero(true);
        break;
    case REQUEST_TOGGLE:
        allow_pauses();
        recorder_set_collecting(recorder.is_paused);
        break;
    case REQUEST_START:
    case REQUEST_STOP:
        profile_instrument(words[0] == REQUEST_START);
        break;
    default:
        return false;
    }
    *answer = 0;
    return true;
}

static bool cachegrind_request(const uint64_t words[6], uint64_t *answer)
{
    if (words[0] != REQUEST_CACHEGRIND_START && words[0] != REQUEST_CACHEGRIND_STOP)
        return false;
    profile_instrument(words[0] == REQUEST_CACHEGRIND_START);
    *answer = 0;
    return true;
}

/* --- Start and end --- */

static const struct instrumenter *init(bool has_call_graph)
{
    events_choose(has_call_graph);
    simulator_init();
    write_check();
    code_init();
    instrumenting = options.instr_atstart;
    may_pause = !options.collect_atstart || options.toggle_collect.count;
    step_listener = (struct step_listener){recorder_innermost_frame, recorder_enter_place,
                                           recorder_move_to_place, recorder_leave_place};
    static struct instrumenter hooks;
    hooks = profile_instrumenter();
    hooks.resuming = resuming;
    hooks.stack_switched = stack_switched;
    return &hooks;
}

static const struct instrumenter *init_callgrind(void)
{
    return init(true);
}

static const struct instrumenter *init_cachegrind(void)
{
    return init(false);
}

static void *thread_started(const void *parent)
{
    (void)parent;
    switches_seen = switches;
    simulator_start();
    return recorder_start(current_thread->id);
}

static void thread_ending(void)
{
    recorder_end(&recorder);
    simulator_end();
}

static void thread_lost(void *state)
{
    if (state)
        recorder_end(((struct ledger *)state)->recorder);
}

static void finish(int fatal_signal)
{
    (void)fatal_signal;
    dump("Program termination", false, true);
    if (report_wants_summaries())
        events_log(totals);
    if (events.has_call_graph && options.verbosity > 0)
        patterns_warn();
}

const struct tool callgrind_tool = {
    .name = "callgrind",
    .title = "Callgrind, a call-graph generating cache profiler",
    .hides_vdso = true,
    .init = init_callgrind,
    .thread_started = thread_started,
    .thread_ending = thread_ending,
    .thread_lost = thread_lost,
    .before_syscall = before_syscall,
    .after_syscall = after_syscall,
    .signal_entered = signal_entered,
    .signal_returned = signal_returned,
    .client_request = callgrind_request,
    .monitor = callgrind_commands,
    .finish = finish,
};

const struct tool cachegrind_tool = {
    .name = "cachegrind",
    .title = "Cachegrind, a high-precision tracing profiler",
    .hides_vdso = true,
    .init = init_cachegrind,
    .thread_started = thread_started,
    .thread_ending = thread_ending,
    .thread_lost = thread_lost,
    .client_request = cachegrind_request,
    .finish = finish,
};
