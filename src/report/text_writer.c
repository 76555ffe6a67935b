/* Reports as text in the log, in Valgrind's layout. Only a terminal gets colour and source lines. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "report/escape.h"
#include "report/writer.h"

#define RED "1;31"
#define YELLOW "33"
#define CYAN "36"
#define BOLD "1"
#define FAINT "2"
#define PLAIN "0"

static bool has_color, shows_source;

static void set_style(struct text *out, bool is_styled, const char *style)
{
    if (is_styled && has_color && !log_is_captured())
        text_format(out, "\033[%sm", style);
}

static PRINTF_LIKE(3) void add_styled(struct text *out, const char *style, const char *format, ...)
{
    set_style(out, true, style);
    TEXT_FORMAT_REST(out, format);
    set_style(out, true, PLAIN);
}

/* Writes and frees the lines, with `verbatim` after them. */
static void write_lines(struct text *lines, const char *verbatim)
{
    struct text out = {0};
    log_add_prefixed(&out, '=', lines->chars ? lines->chars : "");
    text_add(&out, verbatim);
    log_write(&out);
    text_free(lines);
}

/* The caller frees it. */
static char *shown_path(const struct frame *frame)
{
    if (!options.fullpath_after.count || !frame->directory)
        return copy_string(frame->file);
    char *path = format_string("%s/%s", frame->directory, frame->file);
    for (size_t i = 0; i < options.fullpath_after.count; i++) {
        const char *marker = options.fullpath_after.items[i], *found = strstr(path, marker);
        if (found) {
            found += strlen(marker);
            memmove(path, found, strlen(found) + 1);
            break;
        }
    }
    return path;
}

static void add_frame(struct text *out, const struct frame *frame, bool is_styled)
{
    set_style(out, is_styled, frame->file ? BOLD : PLAIN);
    text_add(out, frame->function ? frame->function : "???");
    if (options.sym_offsets && frame->function && !frame->is_inlined && frame->offset)
        text_format(out, "+%u", frame->offset);
    set_style(out, is_styled, PLAIN);
    set_style(out, is_styled, frame->file ? CYAN : FAINT);
    if (frame->file) {
        char *path = shown_path(frame);
        text_format(out, " (%s:%u)", path, frame->line);
        free(path);
    } else if (frame->object) {
        text_format(out, " (in %s)", frame->object);
    }
    set_style(out, is_styled, PLAIN);
}

void report_add_frame(struct text *out, const struct frame *frame)
{
    add_frame(out, frame, false);
}

void report_add_location(struct text *out, code_ref ref)
{
    size_t count;
    const struct frame *frames = symbols_describe(ref, &count);
    add_frame(out, &frames[count - 1], false);
}

/* Frees the frames. */
static void add_stack(struct text *out, frame_list frames)
{
    bool wants_source = shows_source && !log_is_captured();
    for (size_t i = 0; i < frames.count; i++) {
        text_add(out, i ? "   by " : "   at ");
        add_styled(out, FAINT, "0x%lX: ", frames.items[i].address);
        add_frame(out, &frames.items[i], true);
        text_add(out, "\n");
        const char *source = wants_source ? own_source_line(&frames.items[i]) : NULL;
        if (source) {
            add_styled(out, FAINT, "%10u | ", frames.items[i].line);
            add_terminal_escaped(out, source);
            text_add(out, "\n");
            wants_source = false;
        }
    }
    free(frames.items);
}

void report_stack(trace_id trace)
{
    struct text lines = {0};
    report_lock();
    add_stack(&lines, stack_shown_of(trace));
    write_lines(&lines, "");
    report_unlock();
}

void report_progress(const char *line)
{
    static bool is_shown;
    if (!log_is_terminal() || options.verbosity < 1 || (!line && !is_shown))
        return;
    struct text out = {0};
    text_add(&out, "\r\033[K");
    log_add_prefixed(&out, '=', line ? line : "");
    log_write(&out);
    is_shown = line;
}

static void write_preamble(void)
{
    if (!report_wants_summaries())
        return;
    struct text lines = {0};
    for (const char *const *line = banner(); *line; line++)
        text_format(&lines, "%s\n", *line);
    text_add(&lines, "Command:");
    for (char **word = options.command; *word; word++) {
        text_add(&lines, " ");
        for (const char *at = *word; *at; at++) {
            text_add(&lines, strchr(" <>\\", *at) ? "\\" : "");
            text_add_bytes(&lines, at, 1);
        }
    }
    if (options.log.file || options.log.socket)
        text_format(&lines, "\nParent PID: %d", getppid());
    text_add(&lines, "\n\n");
    write_lines(&lines, "");
    if (options.verbosity < 2)
        return;
    log_detail("Options:");
    for (size_t i = 0; i < options.arguments.count; i++)
        log_detail("   %s", options.arguments.items[i]);
}

static void start(void)
{
    const char *terminal = getenv("TERM"), *no_color = getenv("NO_COLOR");
    bool is_welcome = (!terminal || strcmp(terminal, "dumb") != 0) && (!no_color || !*no_color);
    shows_source = options.color == COLOR_YES || (options.color == COLOR_AUTO && log_is_terminal());
    has_color = options.color == COLOR_YES || (shows_source && is_welcome);
    write_preamble();
}

static void forked(void)
{
    if (log_forked())
        write_preamble();
}

/* Asks whether to print a suppression. C, or the end of the input, stops the asking. */
static bool user_wants_suppression(void)
{
    struct text prompt = {0};
    text_add(&prompt, "\n---- Print suppression ? --- [Return/N/n/Y/y/C/c] ---- ");
    write_lines(&prompt, "");
    char answer = '\0', next;
    ssize_t length;
    while ((length = TEMP_FAILURE_RETRY(read((int)options.input_fd, &next, 1))) == 1 && next != '\n')
        answer = answer ? answer : next;
    if (length != 1 || answer == 'c' || answer == 'C')
        options.gen_suppressions = EXTENT_NO;
    return answer == 'y' || answer == 'Y';
}

static void add_parts(struct text *lines, const struct error *error)
{
    for (const struct error_part *part = error->parts.items; part < error->parts.items + error->parts.count;
         part++) {
        if (part->note) {
            add_styled(lines, YELLOW, " %s", part->note);
            text_add(lines, "\n");
        } else {
            add_stack(lines, part_stack(part));
        }
    }
}

static void add_error(struct text *lines, const struct error *error)
{
    static unsigned last_thread = 1;
    if (options.error_markers[0])
        text_format(lines, "%s\n", options.error_markers[0]);
    if (error->thread.number != last_thread)
        text_format(lines, "Thread %u%s%s:\n", error->thread.number, *error->thread.name ? " " : "",
                    error->thread.name);
    last_thread = error->thread.number;
    add_styled(lines, RED, "%s", error->headline);
    text_add(lines, "\n");
    add_stack(lines, stack_shown_of(error->subject.stack));
    add_parts(lines, error);
    if (!error->kind->no_blank_line)
        text_add(lines, "\n");
    if (options.error_markers[1])
        text_format(lines, "%s\n", options.error_markers[1]);
}

void write_error_text(const struct error *error)
{
    if (options.xml && !log_is_captured())
        return;
    struct text lines = {0};
    add_error(&lines, error);
    bool with_suppression = options.gen_suppressions == EXTENT_ALL;
    if (options.gen_suppressions == EXTENT_YES && !log_is_captured()) {
        write_lines(&lines, "");
        with_suppression = user_wants_suppression();
    }
    struct generated generated =
        with_suppression ? suppression_generate(&error->subject) : (struct generated){0};
    write_lines(&lines, generated.text ? generated.text : "");
    generated_free(&generated);
}

static void write_message(const char *message, trace_id trace)
{
    if (options.xml)
        return;
    log_client(message);
    struct text lines = {0};
    add_stack(&lines, stack_shown_of(trace));
    write_lines(&lines, "");
}

static void write_death(const struct death *death)
{
    const siginfo_t *info = death->info;
    /* Under -q, only a fault of the program's own is news. */
    bool is_fault = death->event ||
                    (info->si_code > 0 &&
                     (info->si_signo == SIGTRAP || info->si_signo == SIGSEGV || info->si_signo == SIGBUS));
    struct text lines = {0};
    if (!options.xml && (options.verbosity > 0 || is_fault)) {
        text_add(&lines, "\n");
        add_styled(&lines, RED, "Process terminating with default action of signal %d (%s)%s", info->si_signo,
                   death->name, death->dumps_core ? ": dumping core" : "");
        if (death->event)
            text_format(&lines, "\n %s", death->event);
        if (death->has_address)
            text_format(&lines, " at address 0x%lX", (uint64_t)info->si_addr);
        text_add(&lines, "\n");
        add_stack(&lines, stack_shown_of(death->stack));
    }
    /* Callers look for these words on the standard error, with XML too. */
    if (info->si_signo == SIGSEGV && info->si_code == SEGV_MAPERR)
        text_format(&lines,
                    " If you believe this happened as a result of a stack\n"
                    " overflow in your program's main thread (unlikely but\n"
                    " possible), you can try to increase the size of the\n"
                    " main thread stack using the --main-stacksize= flag.\n"
                    " The main thread stack size used in this run was %zu.\n",
                    death->main_stack_size);
    write_lines(&lines, "");
}

static void guest_ended(void)
{
    if (report_wants_summaries())
        log_line("%s", "");
}

static int rarest_first(const void *left, const void *right)
{
    const struct error *a = *(struct error *const *)left, *b = *(struct error *const *)right;
    return a->count != b->count ? ORDER_OF(a->count, b->count) : ORDER_OF(b->last_seen, a->last_seen);
}

static void list_errors(const struct summary *summary, bool all)
{
    ARRAY(struct error *) listed = {0};
    for (size_t i = 0; i < summary->seen.count; i++)
        if (summary->seen.items[i]->is_described && (all || !summary->seen.items[i]->suppressed_by))
            ARRAY_PUSH(&listed, summary->seen.items[i]);
    ARRAY_SORT(&listed, rarest_first);
    for (size_t i = 0; i < listed.count; i++) {
        const struct error *error = listed.items[i];
        const char *by = error->suppressed_by ? error->suppressed_by->name : NULL;
        log_line("\n%lu errors%s%s%s in context %zu of %lu:", error->count, by ? " (suppressed by " : "",
                 by ? by : "", by ? ")" : "", i + 1,
                 summary->contexts + (all ? summary->suppressed_contexts : 0));
        write_error_text(error);
    }
    free(listed.items);
}

static void list_used_suppressions(const struct summary *summary)
{
    if (!summary->used.count)
        return;
    log_detail("%s", "");
    for (size_t i = 0; i < summary->used.count; i++) {
        const struct suppression *used = summary->used.items[i];
        char *leaked = format_string(" suppressed: %s bytes in %s blocks", WITH_COMMAS(used->leaked_bytes),
                                     WITH_COMMAS(used->leaked_blocks));
        log_detail("used_suppression: %6lu %s %s:%u%s", used->uses, used->name, used->file, used->line,
                   used->leaked_blocks ? leaked : "");
        free(leaked);
    }
    log_line("%s", "");
}

static void write_totals(const struct summary *summary)
{
    struct text line = {0};
    add_styled(&line, summary->errors ? RED : BOLD,
               "ERROR SUMMARY: %lu errors from %lu contexts (suppressed: %lu from %lu)", summary->errors,
               summary->contexts, summary->suppressed, summary->suppressed_contexts);
    text_add(&line, "\n");
    write_lines(&line, "");
}

void report_all_errors(bool with_suppressed)
{
    report_lock();
    const struct summary *summary = errors_summarize();
    list_errors(summary, with_suppressed);
    list_used_suppressions(summary);
    write_totals(summary);
    report_unlock();
}

void report_description(void (*describe)(struct error *, guest_addr), guest_addr address)
{
    struct error error = {0};
    struct text lines = {0};
    describe(&error, address);
    report_lock();
    add_parts(&lines, &error);
    write_lines(&lines, "");
    report_unlock();
    for (size_t i = 0; i < error.parts.count; i++)
        free(error.parts.items[i].note);
    free(error.parts.items);
}

static void finish(const struct summary *summary, bool is_early)
{
    if (options.xml)
        return;
    if (is_early) {
        log_line("\nExit program on first error (--exit-on-first-error=yes)");
        return;
    }
    bool lists = options.show_error_list != EXTENT_NO;
    if ((!tool_reports_errors() && options.track_fds == TRACK_FDS_NO) || (options.verbosity < 1 && !lists))
        return;
    if (!lists && options.verbosity == 1)
        log_line("For lists of detected and suppressed errors, rerun with: -s");
    write_totals(summary);
    if (lists && (summary->errors || summary->used.count)) {
        list_errors(summary, options.show_error_list == EXTENT_ALL);
        list_used_suppressions(summary);
        write_totals(summary);
    }
}

const struct writer text_writer = {
    .start = start,
    .forked = forked,
    .error = write_error_text,
    .message = write_message,
    .death = write_death,
    .guest_ended = guest_ended,
    .finish = finish,
};
