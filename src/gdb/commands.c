/* The monitor commands that every tool has. */
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/log.h"
#include "base/option_table.h"
#include "gdb/documents.h"
#include "gdb/monitor.h"
#include "gdb/watchpoints.h"
#include "gdb/x86/unwind.h"
#include "linux/mappings.h"
#include "linux/task.h"
#include "report/observer.h"
#include "report/report.h"
#include "translate/debug.h"

static atomic_bool is_released;

/* --- v.info --- */

static void show_all_errors(struct words *words)
{
    bool with_suppressed = monitor_has_word(words);
    if (!with_suppressed || monitor_choice(words, "also_suppressed") >= 0)
        report_all_errors(with_suppressed);
}

static void show_last_error(struct words *words)
{
    (void)words;
    report_last_error();
}

static void show_error_count(struct words *words)
{
    monitor_print("n_errs_found %lu n_errs_shown %u (vgdb-error %ld) %s\n", report_error_count(),
                  report_errors_shown(), options.vgdb_error, trim(words->rest));
}

static void describe_without_tool(struct error *error, guest_addr address)
{
    size_t offset;
    struct mapping mapping;
    const char *name = symbols_data_name(address, &offset);
    unsigned thread = thread_with_stack_at(address);
    if (name)
        error_note(error, "Address 0x%lx is %zu bytes inside data symbol \"%s\"", address, offset, name);
    else if (thread)
        error_note(error, "Address 0x%lx is on thread %u's stack", address, thread);
    else if (mapping_at(address, &mapping))
        error_note(error, "Address 0x%lx is in %s", address,
                   mapping.path ? mapping.path : "anonymous memory");
    else
        error_note(error, "Address 0x%lx is not mapped", address);
}

static void describe_code(struct error *error, guest_addr address)
{
    struct object *object = symbols_object_at(address);
    error_note(error, "Address 0x%lx is in %s%s", address, object ? "the Text segment of " : "generated code",
               object ? object_path(object) : "");
    error_code_address(error, address);
}

void monitor_describe(guest_addr address)
{
    size_t count;
    bool is_code =
        mapped_length(address, 1, PROT_EXEC) && symbols_describe(symbols_ref(address), &count)->function;
    report_description(is_code                          ? describe_code
                       : process.tool->describe_address ? process.tool->describe_address
                                                        : describe_without_tool,
                       address);
}

static void show_location(struct words *words)
{
    guest_addr address;
    size_t length;
    if (monitor_range(words, &address, &length))
        monitor_describe(address);
}

static void show_descriptors(struct words *words)
{
    (void)words;
    track_fds_list();
}

static void show_thread(struct thread *thread, void *unused)
{
    (void)unused;
    char name[THREAD_NAME_BYTES];
    const struct cpu *cpu = &thread->vcpu->cpu;
    thread_name(thread->tid, name);
    monitor_print("\nThread %u %s (lwpid %d), sp 0x%lX\n", thread->id, name, thread->tid, cpu->gpr[RSP]);
    report_stack(trace_of(thread->vcpu, cpu->rip));
}

static void show_threads(struct words *words)
{
    (void)words;
    monitor_print("sched status:\n  running_tid=%u\n", current_thread->id);
    threads_for_each(show_thread, NULL);
}

/* vigil's stacks come from the calls that it has seen, so what there is to tell is where those left it. */
static void show_open_frames(struct thread *thread, void *wanted)
{
    const guest_addr *range = wanted;
    struct stack_frame frame = {.end = thread->vcpu->cpu.gpr[RSP]};
    for (guest_addr sp; sp = frame.end, trace_frame_holding(thread->vcpu, sp, &frame);)
        if (frame.pc + 1 >= range[0] && frame.pc < range[1])
            monitor_print("  thread %u, frame %u, at 0x%lX: cfa=SP+%lu RA=*(0x%lX)\n", thread->id,
                          frame.number, frame.pc, frame.end - sp, frame.end - sizeof sp);
}

static void show_unwinding(struct words *words)
{
    guest_addr start;
    size_t length, count;
    if (!monitor_range(words, &start, &length))
        return;
    const struct frame *frames = symbols_describe(symbols_ref(start), &count);
    report_stack(trace_of_one_frame(start));
    if (frames[count - 1].function) {
        struct text rules = {0};
        guest_addr function = start - frames[count - 1].offset;
        unwind_explain(&rules, function, start, start + length);
        log_write(&rules);
    }
    threads_for_each(show_open_frames, (guest_addr[]){start, start + length});
}

static void show_server(struct words *words)
{
    (void)words;
    monitor_print("breakpoints %zu\nwatchpoints %zu\nvgdb-error %ld\n", translate_breakpoint_count(),
                  watchpoint_count(), options.vgdb_error);
}

static void show_memory(struct words *words)
{
    (void)words;
    for (struct mapping m = {0}; mapping_next(m.end, &m);)
        monitor_print("%012lx-%012lx %c%c%c %s\n", m.start, m.end, m.protection & PROT_READ ? 'r' : '-',
                      m.protection & PROT_WRITE ? 'w' : '-', m.protection & PROT_EXEC ? 'x' : '-',
                      m.path ? m.path : "");
}

static void show_stats(struct words *words)
{
    (void)words;
    translate_log_stats();
}

/* --- v.set and the rest --- */

static void set_number(struct words *words, const char *name, long *option)
{
    uint64_t value;
    if (!monitor_number(words, &value))
        return;
    long old = *option;
    char *argument = format_string("--%s=%lu", name, value);
    options_change(argument);
    free(argument);
    monitor_print("%s value changed from %ld to %ld\n", name, old, *option);
}

static void set_error_threshold(struct words *words)
{
    set_number(words, "vgdb-error", &options.vgdb_error);
}

static void set_merged_frames(struct words *words)
{
    set_number(words, "merge-recursive-frames", &options.merge_recursive_frames);
}

static void output_to_client(struct words *words)
{
    (void)words;
    monitor_set_output(OUTPUT_TO_CLIENT);
}

static void output_to_log(struct words *words)
{
    (void)words;
    monitor_set_output(OUTPUT_TO_LOG);
}

static void output_to_both(struct words *words)
{
    (void)words;
    monitor_set_output(OUTPUT_MIXED);
}

static void change_options(struct words *words)
{
    if (!monitor_has_word(words))
        for (const struct option_row *row = option_table; row->name || row->help; row++)
            if (row->is_dynamic)
                monitor_print("%s\n", row->name);
    for (const char *option; (option = monitor_word(words));)
        options_change(option);
}

static void wait_and_go_on(struct words *words)
{
    uint64_t milliseconds = 0;
    if (monitor_has_word(words) && !monitor_number(words, &milliseconds))
        return;
    struct timespec left = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000) * 1000000};
    while (nanosleep(&left, &left) != 0)
        continue;
    is_released = true;
}

bool monitor_take_release(void)
{
    return atomic_exchange(&is_released, false);
}

void monitor_kill(void)
{
    log_capture(NULL);
    log_diversion = NULL;
    log_line("Killed at the debugger's request");
    signals_kill_process(SIGKILL);
}

static void kill_process(struct words *words)
{
    (void)words;
    monitor_kill();
}

static const struct monitor_command information[] = {
    {"all_errors", "[also_suppressed]", "show the errors so far", show_all_errors, NULL},
    {"last_error", "", "show the latest error", show_last_error, NULL},
    {"n_errs_found", "[MESSAGE]", "count the errors so far", show_error_count, NULL},
    {"location", "ADDRESS", "say what is at the address", show_location, NULL},
    {"open_fds", "", "list the open descriptors; with --track-fds, where each was opened", show_descriptors,
     NULL},
    {"scheduler", "", "show each thread's stack", show_threads, NULL},
    {"unwind", "ADDRESS [LENGTH]", "show where this code keeps its return address", show_unwinding, NULL},
    {"gdbserver_status", "", "count the breakpoints and watchpoints", show_server, NULL},
    {"memory", "", "list the program's mappings", show_memory, NULL},
    {"stats", "", "show the translator's figures", show_stats, NULL},
    {0},
};

static const struct monitor_command settings[] = {
    {"vgdb-error", "NUMBER", "change --vgdb-error", set_error_threshold, NULL},
    {"merge-recursive-frames", "NUMBER", "change --merge-recursive-frames", set_merged_frames, NULL},
    {"gdb_output", "", "send reports and answers to gdb", output_to_client, NULL},
    {"log_output", "", "send reports and answers to the log", output_to_log, NULL},
    {"mixed_output", "", "send reports to the log, and answers to whoever asks", output_to_both, NULL},
    {0},
};

const struct monitor_command core_commands[] = {
    {"help", "", "show this list", monitor_help, NULL},
    {"v.info", .subcommands = information},
    {"v.set", .subcommands = settings},
    {"v.clo", "[OPTION...]", "change options, or list those that can change", change_options, NULL},
    {"v.wait", "[MILLISECONDS]", "pause, and then stop waiting for gdb", wait_and_go_on, NULL},
    {"v.kill", "", "kill the program", kill_process, NULL},
    {0},
};
