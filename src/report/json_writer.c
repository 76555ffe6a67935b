/* Reports as JSON, in the format of docs/json.md. In a regular file each record overwrites the document's
 * ending and brings a new one, under a file lock, so the document is always whole and processes can share it.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/output.h"
#include "report/json.h"
#include "report/writer.h"

#define OPENING "{\"format\":\"vigil-report\",\"version\":1,\"records\":[\n"
#define CLOSING "]}\n"

static struct output output;
static bool is_regular, stream_has_begun;
static struct text out;

static void begin_record(const char *type)
{
    text_format(&out, "{\"type\":\"%s\",\"pid\":%d", type, getpid());
}

static void lock_file(short type)
{
    TEMP_FAILURE_RETRY(fcntl(output.descriptor.fd, F_SETLKW, &(struct flock){.l_type = type}));
}

static void end_record(void)
{
    bool has_begun = stream_has_begun;
    stream_has_begun = true;
    if (is_regular) {
        lock_file(F_WRLCK);
        has_begun = lseek(output.descriptor.fd, -(off_t)strlen(CLOSING), SEEK_END) > 0;
    }
    char *record =
        format_string("%s%s}\n%s", has_begun ? "," : OPENING, out.chars, is_regular ? CLOSING : "");
    output_write(&output, record, strlen(record));
    if (is_regular)
        lock_file(F_UNLCK);
    free(record);
    text_free(&out);
}

static void add_frames(frame_list frames)
{
    json_add(&out, "stack", "[");
    for (const struct frame *frame = frames.items; frame < frames.items + frames.count; frame++) {
        json_add(&out, NULL, "{\"address\":\"0x%lx\"", frame->address);
        json_add_string(&out, "object", frame->object);
        json_add_string(&out, "function", frame->function);
        json_add_string(&out, "directory", frame->directory);
        json_add_string(&out, "file", frame->file);
        if (frame->line)
            json_add(&out, "line", "%u", frame->line);
        if (frame->is_inlined || frame->is_replaced)
            json_add(&out, frame->is_inlined ? "inlined" : "replaced", "true");
        text_add(&out, "}");
    }
    text_add(&out, "]");
}

/* Frees the frames. */
static void add_stack(frame_list frames)
{
    add_frames(frames);
    free(frames.items);
}

static void add_thread(const struct thread_identity *thread)
{
    json_add(&out, "thread", "%u", thread->number);
    json_add_string(&out, "thread_name", *thread->name ? thread->name : NULL);
}

static void write_process(void)
{
    struct stat status;
    is_regular = output.is_open && !fstat(output.descriptor.fd, &status) && S_ISREG(status.st_mode);
    if (is_regular)
        fcntl(output.descriptor.fd, F_SETFL, 0); /* no O_APPEND */
    begin_record("process");
    json_add(&out, "ppid", "%d", getppid());
    json_add_string(&out, "tool", options.tool);
    json_add_string(&out, "vigil", VIGIL_VERSION);
    json_add(&out, "command", "[");
    for (char **word = options.command; *word; word++)
        json_add_string(&out, NULL, *word);
    text_add(&out, "],\"options\":[");
    for (size_t i = 0; i < options.arguments.count; i++)
        json_add_string(&out, NULL, options.arguments.items[i]);
    text_add(&out, "]");
    json_add_string(&out, "directory", start_directory());
    end_record();
}

static void start(void)
{
    output_open(&output, "json", &options.json, options.traced_child);
    stream_has_begun = options.traced_child;
    write_process();
}

static void forked(void)
{
    output_forked(&output);
    write_process();
}

static void add_notes(const struct error *error)
{
    json_add(&out, "notes", "[");
    for (const struct error_part *part = error->parts.items, *end = part + error->parts.count; part < end;) {
        json_add(&out, NULL, "{");
        json_add_string(&out, "text", part->note ? part++->note : "");
        if (part < end && !part->note)
            add_stack(part_stack(part++));
        text_add(&out, "}");
    }
    text_add(&out, "]");
}

static void write_error_json(const struct error *error)
{
    begin_record("error");
    json_add(&out, "id", "%lu", error->id);
    add_thread(&error->thread);
    json_add_string(&out, "kind", error->kind->name);
    json_add_string(&out, "what", error->headline);
    if (error->loss)
        json_add(&out, "leaked_bytes", "%lu,\"leaked_blocks\":%lu", error->loss->bytes, error->loss->blocks);
    if (error->has_descriptor)
        json_add(&out, "fd", "%d", error->fd);
    json_add_string(&out, "path", error->path);
    add_stack(stack_shown_of(error->subject.stack));
    add_notes(error);
    struct generated generated = suppression_generate(&error->subject);
    json_add_string(&out, "suppression", generated.text);
    generated_free(&generated);
    end_record();
}

static void write_message(const char *message, trace_id trace)
{
    begin_record("message");
    add_thread(reporting_thread());
    json_add_string(&out, "text", message);
    if (trace)
        add_stack(stack_shown_of(trace));
    end_record();
}

static void write_death(const struct death *death)
{
    begin_record("fatal_signal");
    add_thread(reporting_thread());
    json_add(&out, "signal", "%d", death->info->si_signo);
    json_add_string(&out, "name", death->name);
    json_add(&out, "code", "%d", death->info->si_code);
    json_add_string(&out, "event", death->event);
    if (death->has_address)
        json_add(&out, "address", "\"0x%lx\"", (uint64_t)death->info->si_addr);
    add_stack(stack_shown_of(death->stack));
    end_record();
}

static void write_stack_figures(const char *name, const frame_list *frames,
                                const struct report_figure *figures, size_t count)
{
    begin_record(name);
    for (size_t i = 0; i < count; i++) {
        const struct report_figure *figure = &figures[i];
        if (i == 0 || strcmp(figure[-1].group, figure->group) != 0)
            json_add(&out, figure->group, "{");
        json_add(&out, figure->name, "%lu", figure->value);
        if (i + 1 == count || strcmp(figure[1].group, figure->group) != 0)
            text_add(&out, "}");
    }
    if (frames)
        add_frames(*frames);
    end_record();
}

static void write_figures(const char *name, const struct report_figure *figures, size_t count)
{
    write_stack_figures(name, NULL, figures, count);
}

static void write_retained(const struct retained *retained)
{
    begin_record("retained");
    json_add_string(&out, "class", retained->type);
    json_add(&out, "objects", "%lu,\"bytes\":%lu", retained->objects, retained->bytes);
    json_add_string(&out, "root", retained->root);
    json_add_string(&out, "path", retained->path);
    add_stack(stack_shown_of(retained->allocated_at));
    end_record();
}

static void write_fact(const char *name, bool value)
{
    begin_record(name);
    json_add(&out, "value", "%s", value ? "true" : "false");
    end_record();
}

static void finish(const struct summary *summary, bool is_early)
{
    (void)is_early;
    begin_record("summary");
    json_add(&out, "errors", "%lu", summary->errors);
    json_add(&out, "contexts", "%lu", summary->contexts);
    json_add(&out, "suppressed", "%lu", summary->suppressed);
    json_add(&out, "suppressed_contexts", "%lu", summary->suppressed_contexts);
    json_add(&out, "counts", "[");
    for (size_t i = 0; i < summary->seen.count; i++)
        if (!summary->seen.items[i]->suppressed_by)
            json_add(&out, NULL, "{\"id\":%lu,\"count\":%lu}", summary->seen.items[i]->id,
                     summary->seen.items[i]->count);
    text_add(&out, "],\"suppressions\":[");
    for (size_t i = 0; i < summary->used.count; i++) {
        const struct suppression *used = summary->used.items[i];
        json_add(&out, NULL, "{");
        json_add_string(&out, "name", used->name);
        json_add_string(&out, "file", used->file);
        json_add(&out, "line", "%u,\"count\":%lu}", used->line, used->uses);
    }
    text_add(&out, "]");
    end_record();
    if (!is_regular && getpid() == options.first_pid)
        output_write(&output, CLOSING, strlen(CLOSING));
}

const struct writer json_writer = {
    .start = start,
    .forked = forked,
    .error = write_error_json,
    .message = write_message,
    .death = write_death,
    .figures = write_figures,
    .stack_figures = write_stack_figures,
    .retained = write_retained,
    .fact = write_fact,
    .finish = finish,
};
