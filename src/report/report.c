/* Hands each event in the life of the process to the formats in use. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/log.h"
#include "linux/process.h"
#include "report/writer.h"

DEFINE_LOCK(lock, RANK_REPORT)
static const struct writer *writers[4]; /* ends with NULL */
static PER_THREAD struct thread_identity this_thread = {.number = 1};

/* The answer to a monitor command is text, and stays out of the run's other outputs. */
static const struct writer *const *writers_in_use(void)
{
    static const struct writer *const text_only[] = {&text_writer, NULL};
    return log_is_captured() ? text_only : writers;
}

#define TELL_WRITERS(event, ...)                                                                             \
    for (const struct writer *const *writer = writers_in_use(); *writer; writer++)                           \
        if ((*writer)->event)                                                                                \
    (*writer)->event(__VA_ARGS__)

#define LOCK_AND_TELL_WRITERS(...)                                                                           \
    do {                                                                                                     \
        report_lock();                                                                                       \
        TELL_WRITERS(__VA_ARGS__);                                                                           \
        report_unlock();                                                                                     \
    } while (0)

void report_lock(void)
{
    lock_take(&lock);
}

void report_unlock(void)
{
    lock_release(&lock);
}

bool tool_reports_errors(void)
{
    return process.tool->reports_errors;
}

const char *const *banner(void)
{
    static const char *lines[] = {NULL, "Reports follow Valgrind's layout; vigil is a separate project",
                                  "Using vigil-" VIGIL_VERSION "; rerun with -h for the options", NULL};
    lines[0] = process.tool->title;
    return lines;
}

void report_start(void)
{
    log_open();
    size_t count = 0;
    writers[count++] = &text_writer;
    if (options.xml)
        writers[count++] = &xml_writer;
    if (options.json.file)
        writers[count] = &json_writer;
    suppressions_read(false);
    LOCK_AND_TELL_WRITERS(start);
}

void report_set_thread(unsigned number, const char *name)
{
    this_thread.number = number;
    snprintf(this_thread.name, sizeof this_thread.name, "%s", name ? name : "");
}

unsigned report_thread_number(void)
{
    return this_thread.number;
}

const struct thread_identity *reporting_thread(void)
{
    return &this_thread;
}

void report_forked(void)
{
    LOCK_AND_TELL_WRITERS(forked);
}

void report_exec(void)
{
    LOCK_AND_TELL_WRITERS(exec, false);
}

void report_exec_failed(void)
{
    LOCK_AND_TELL_WRITERS(exec, true);
}

void write_error(const struct error *error, bool counts)
{
    TELL_WRITERS(error, error);
    if (counts && options.exit_on_first_error) {
        TELL_WRITERS(finish, errors_summarize(), true);
        _exit((int)options.error_exitcode);
    }
}

bool report_wants_summaries(void)
{
    return (options.verbosity > 0 && !options.xml) || log_is_captured();
}

void report_figures(const char *name, const struct report_figure *figures, size_t count)
{
    LOCK_AND_TELL_WRITERS(figures, name, figures, count);
}

void report_stack_figures(const char *name, const frame_list *frames, const struct report_figure *figures,
                          size_t count)
{
    LOCK_AND_TELL_WRITERS(stack_figures, name, frames, figures, count);
}

void report_retained(const struct retained *retained)
{
    LOCK_AND_TELL_WRITERS(retained, retained);
}

void report_fact(const char *name, bool value)
{
    LOCK_AND_TELL_WRITERS(fact, name, value);
}

void report_client_message(const char *message, trace_id stack)
{
    LOCK_AND_TELL_WRITERS(message, message, stack);
}

static const char *event_of(const siginfo_t *info)
{
    static const struct {
        int signal, code;
        const char *event;
    } events[] = {
        {SIGSEGV, SEGV_MAPERR, "Access not within mapped region"},
        {SIGSEGV, SEGV_ACCERR, "Bad permissions for mapped region"},
        {SIGSEGV, SI_KERNEL, "General Protection Fault"},
        {SIGILL, ILL_ILLOPC, "Illegal opcode"},
        {SIGILL, ILL_ILLOPN, "Illegal opcode"},
        {SIGFPE, FPE_INTDIV, "Integer divide by zero"},
        {SIGFPE, FPE_INTOVF, "Integer overflow"},
        {SIGFPE, FPE_FLTDIV, "FP divide by zero"},
        {SIGFPE, FPE_FLTOVF, "FP overflow"},
        {SIGFPE, FPE_FLTUND, "FP underflow"},
        {SIGFPE, FPE_FLTRES, "FP inexact"},
        {SIGFPE, FPE_FLTINV, "FP invalid operation"},
        {SIGBUS, BUS_ADRALN, "Invalid address alignment"},
        {SIGBUS, BUS_ADRERR, "Non-existent physical address"},
        {SIGBUS, BUS_OBJERR, "Hardware error"},
    };
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i].signal == info->si_signo && events[i].code == info->si_code)
            return events[i].event;
    return NULL;
}

void report_fatal_signal(const siginfo_t *info, trace_id stack, bool dumps_core, size_t main_stack_size)
{
    enum { FIRST_REAL_TIME = 32 };
    const char *abbreviation = sigabbrev_np(info->si_signo);
    char *name = abbreviation ? format_string("SIG%s", abbreviation)
                              : format_string("SIGRT%d", info->si_signo - FIRST_REAL_TIME);
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    struct death death = {
        .info = info,
        .name = name,
        .event = event_of(info),
        .has_address = event_of(info) && info->si_code != SI_KERNEL,
        .dumps_core = dumps_core && core.rlim_cur,
        .stack = stack,
        .main_stack_size = main_stack_size,
    };
    LOCK_AND_TELL_WRITERS(death, &death);
    free(name);
}

void report_guest_ended(void)
{
    LOCK_AND_TELL_WRITERS(guest_ended);
}

int report_finish(int guest_status)
{
    LOCK_AND_TELL_WRITERS(finish, errors_summarize(), false);
    return options.error_exitcode && report_error_count() ? (int)options.error_exitcode : guest_status;
}
