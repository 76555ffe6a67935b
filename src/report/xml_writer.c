/* Reports in Valgrind's XML, protocol 4. Each element is written whole, as soon as it is known.
 *
 * Processes that share an output share one document. Its owner opens and closes it, and the others add their
 * errors and messages. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "report/escape.h"
#include "report/writer.h"

#define CLOSING "</valgrindoutput>\n\n"

static struct output output;
static pid_t owner;
static struct text out;

static void test_closing(void *is_closed)
{
    char tail[sizeof CLOSING] = "";
    int fd = open(output.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *(bool *)is_closed = lseek(fd, -(off_t)strlen(CLOSING), SEEK_END) > 0 &&
                         read(fd, tail, strlen(CLOSING)) > 0 && !strcmp(tail, CLOSING);
}

/* Takes the end off a document in a file, and says whether it could. */
static bool reopen_document(void)
{
    off_t size = lseek(output.descriptor.fd, 0, SEEK_END) - (off_t)strlen(CLOSING);
    return size >= 0 && !ftruncate(output.descriptor.fd, size) &&
           lseek(output.descriptor.fd, 0, SEEK_END) >= 0;
}

static void flush(void)
{
    /* A child that shares the file may outlive the process that ends it. */
    bool is_closed = false;
    if (output.is_open && output.path && owner != getpid())
        descriptors_run_apart(test_closing, &is_closed);
    if (is_closed && reopen_document())
        text_add(&out, CLOSING);
    output_write(&output, out.chars, out.length);
    text_free(&out);
}

static void add_tag(const char *before, const char *tag, const char *after)
{
    text_add(&out, before);
    text_add(&out, tag);
    text_add(&out, after);
}

/* Nothing if `content` is NULL. `indent` is at most 8. */
static void add_element(int indent, const char *tag, const char *content)
{
    if (!content)
        return;
    text_add_bytes(&out, "        ", indent);
    add_tag("<", tag, ">");
    add_xml_escaped(&out, content);
    add_tag("</", tag, ">\n");
}

/* Frees the frames. */
static void add_stack(frame_list frames)
{
    text_add(&out, "  <stack>\n");
    for (const struct frame *frame = frames.items; frame < frames.items + frames.count; frame++) {
        text_format(&out, "    <frame>\n      <ip>0x%lX</ip>\n", frame->address);
        add_element(6, "obj", frame->object);
        add_element(6, "fn", frame->function);
        add_element(6, "dir", frame->directory);
        add_element(6, "file", frame->file);
        if (frame->file)
            text_format(&out, "      <line>%u</line>\n", frame->line);
        text_add(&out, "    </frame>\n");
    }
    text_add(&out, "  </stack>\n");
    free(frames.items);
}

static void add_thread(const struct thread_identity *thread)
{
    text_format(&out, "  <tid>%u</tid>\n", thread->number);
    add_element(2, "threadname", *thread->name ? thread->name : NULL);
}

static void add_status(const char *state)
{
    text_format(&out, "<status>\n  <state>%s</state>\n  <time>", state);
    log_add_elapsed(&out);
    text_add(&out, " </time>\n</status>\n\n");
}

static void add_file_qualifiers(void)
{
    for (const char *at = options.xml_to.file; at && (at = strchr(at, '%')); at += 2) {
        if (at[1] != 'q')
            continue;
        char *variable = format_string("%.*s", (int)strcspn(at + 3, "}"), at + 3);
        text_add(&out, "<logfilequalifier> <var>");
        add_xml_escaped(&out, variable);
        text_add(&out, "</var> <value>");
        add_xml_escaped(&out, getenv(variable));
        text_add(&out, "</value> </logfilequalifier>\n");
        free(variable);
    }
}

static void add_arguments(void)
{
    text_add(&out, "\n<args>\n  <vargv>\n");
    add_element(4, "exe", options.launcher);
    for (size_t i = 0; i < options.arguments.count; i++)
        add_element(4, "arg", options.arguments.items[i]);
    text_add(&out, "  </vargv>\n  <argv>\n");
    for (char **word = options.command; *word; word++)
        add_element(4, word == options.command ? "exe" : "arg", *word);
    text_add(&out, "  </argv>\n</args>\n\n");
}

static void begin_document(bool is_fork)
{
    owner = getpid();
    text_format(&out,
                "<?xml version=\"1.0\"?>\n\n<valgrindoutput>\n\n<protocolversion>4</protocolversion>\n"
                "<protocoltool>%s</protocoltool>\n\n<preamble>\n",
                options.tool);
    for (const char *const *line = banner(); *line; line++)
        add_element(2, "line", *line);
    text_add(&out, "  <line>Command:");
    for (char **word = options.command; *word; word++) {
        text_add(&out, " ");
        add_xml_escaped(&out, *word);
    }
    text_format(&out, "</line>\n</preamble>\n\n<pid>%d</pid>\n<ppid>%d</ppid>\n<tool>%s</tool>\n", owner,
                getppid(), options.tool);
    add_file_qualifiers();
    if (options.xml_user_comment)
        text_format(&out, "<usercomment>%s</usercomment>\n", options.xml_user_comment);
    add_arguments();
    if (!is_fork) /* which was running already */
        add_status("RUNNING");
    flush();
}

/* A document in a file is closed for an exec, and opened again if vigil goes on. A stream cannot be. */
static void exec(bool has_failed)
{
    if (!output.is_open || owner != getpid() || lseek(output.descriptor.fd, 0, SEEK_END) <= 0)
        return;
    if (has_failed)
        reopen_document();
    else
        output_write(&output, CLOSING, strlen(CLOSING));
}

static void start(void)
{
    bool continues = options.traced_child && !is_per_process(&options.xml_to) && !options.xml_to.socket;
    output_open(&output, "xml", &options.xml_to, continues);
    if (continues && lseek(output.descriptor.fd, 0, SEEK_END) != 0) {
        owner = (pid_t)options.first_pid;
        exec(true);
    } else {
        begin_document(false);
    }
}

static void forked(void)
{
    if (output_forked(&output))
        begin_document(true);
}

static void add_suppression(const struct error *error)
{
    struct generated generated = suppression_generate(&error->subject);
    text_add(&out, "  <suppression>\n    <sname>" GENERATED_NAME "</sname>\n");
    add_element(4, "skind", generated.kind);
    add_element(4, "skaux", generated.extra);
    for (size_t i = 0; i < generated.locations.count; i++) {
        const struct location *location = &generated.locations.items[i];
        if (location->type == LOCATION_ANY_FRAMES)
            continue;
        const char *tag = location->type == LOCATION_FUNCTION ? "fun" : "obj";
        text_format(&out, "    <sframe> <%s>", tag);
        add_xml_escaped(&out, location->pattern);
        text_format(&out, "</%s> </sframe>\n", tag);
    }
    text_add(&out, "    <rawtext>\n<![CDATA[\n");
    add_cdata_escaped(&out, generated.text);
    text_add(&out, "]]>\n    </rawtext>\n  </suppression>\n");
    generated_free(&generated);
}

static void write_error_xml(const struct error *error)
{
    /* Another process that shares the document counts from the same number. */
    uint64_t unique = error->id | (owner == getpid() ? 0 : (uint64_t)getpid() << 32);
    text_format(&out, "<error>\n  <unique>0x%lx</unique>\n", unique);
    add_thread(&error->thread);
    add_element(2, "kind", error->kind->name);
    if (error->has_descriptor)
        text_format(&out, "  <fd>%d</fd>\n", error->fd);
    add_element(2, "path", error->path);
    if (error->loss) {
        text_add(&out, "  <xwhat>\n");
        add_element(4, "text", error->headline);
        text_format(&out,
                    "    <leakedbytes>%lu</leakedbytes>\n    <leakedblocks>%lu</leakedblocks>\n  </xwhat>\n",
                    error->loss->bytes, error->loss->blocks);
    } else {
        add_element(2, "what", error->headline);
    }
    if (error->subject.stack)
        add_stack(stack_shown_of(error->subject.stack));
    for (const struct error_part *part = error->parts.items; part < error->parts.items + error->parts.count;
         part++) {
        if (part->note)
            add_element(2, "auxwhat", part->note);
        else
            add_stack(part_stack(part));
    }
    if (options.gen_suppressions != EXTENT_NO)
        add_suppression(error);
    text_add(&out, "</error>\n\n");
    flush();
}

static void write_message(const char *message, trace_id trace)
{
    text_add(&out, "<clientmsg>\n");
    add_thread(reporting_thread());
    text_add(&out, "  <text>");
    add_xml_escaped(&out, message);
    text_add(&out, "  </text>\n");
    if (trace)
        add_stack(stack_shown_of(trace));
    text_add(&out, "</clientmsg>\n\n");
    flush();
}

static void write_death(const struct death *death)
{
    text_add(&out, "<fatal_signal>\n");
    add_thread(reporting_thread());
    text_format(&out, "  <signo>%d</signo>\n  <signame>%s</signame>\n  <sicode>%d</sicode>\n",
                death->info->si_signo, death->name, death->info->si_code);
    add_element(2, "event", death->event);
    if (death->has_address)
        text_format(&out, "  <siaddr>0x%lX</siaddr>\n", (uint64_t)death->info->si_addr);
    add_stack(stack_shown_of(death->stack));
    text_add(&out, "</fatal_signal>\n\n");
    flush();
}

static bool has_guest_ended;

static void guest_ended(void)
{
    if (owner == getpid() && !has_guest_ended)
        add_status("FINISHED");
    has_guest_ended = true;
    flush();
}

static bool wants_figures(void)
{
    return owner == getpid() && options.verbosity > 0;
}

static void write_figures(const char *name, const struct report_figure *figures, size_t count)
{
    if (!wants_figures())
        return;
    text_format(&out, "<%s>\n", name);
    for (size_t i = 0; i < count; i++) {
        const struct report_figure *figure = &figures[i];
        if (i == 0 || strcmp(figure[-1].group, figure->group) != 0)
            text_format(&out, "  <%s>\n", figure->group);
        add_element(4, figure->name, WITH_COMMAS(figure->value));
        if (i + 1 == count || strcmp(figure[1].group, figure->group) != 0)
            text_format(&out, "  </%s>\n", figure->group);
    }
    text_format(&out, "</%s>\n\n", name);
    flush();
}

static void write_fact(const char *name, bool value)
{
    if (wants_figures())
        text_format(&out, "<%s>%s</%s>\n\n", name, value ? "true" : "false", name);
    flush();
}

static void add_counts(const struct summary *summary)
{
    text_add(&out, "<errorcounts>\n");
    for (size_t i = 0; i < summary->seen.count; i++) {
        const struct error *error = summary->seen.items[i];
        if (!error->suppressed_by)
            text_format(&out, "  <pair>\n    <count>%lu</count>\n    <unique>0x%lx</unique>\n  </pair>\n",
                        error->count, error->id);
    }
    text_add(&out, "</errorcounts>\n\n");
    if (!wants_figures())
        return;
    text_add(&out, "<suppcounts>\n");
    for (size_t i = 0; i < summary->used.count; i++) {
        text_format(&out, "  <pair>\n    <count>%lu</count>\n", summary->used.items[i]->uses);
        add_element(4, "name", summary->used.items[i]->name);
        text_add(&out, "  </pair>\n");
    }
    text_add(&out, "</suppcounts>\n\n");
}

static void finish(const struct summary *summary, bool is_early)
{
    (void)is_early;
    if (owner != getpid())
        return;
    guest_ended();
    add_counts(summary);
    if (wants_figures())
        text_format(&out,
                    "<error_summary>\n  <errors>%lu</errors>\n  <error_contexts>%lu</error_contexts>\n"
                    "  <suppressed>%lu</suppressed>\n  <suppressed_contexts>%lu</suppressed_contexts>\n"
                    "</error_summary>\n\n",
                    summary->errors, summary->contexts, summary->suppressed, summary->suppressed_contexts);
    text_add(&out, CLOSING);
    flush();
}

const struct writer xml_writer = {
    .start = start,
    .forked = forked,
    .exec = exec,
    .error = write_error_xml,
    .message = write_message,
    .death = write_death,
    .guest_ended = guest_ended,
    .figures = write_figures,
    .fact = write_fact,
    .finish = finish,
};
