/* Valgrind's XML, protocols 4 to 6. Elements that are not known are passed over. */
#include <expat.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/report/read.h"

struct reader {
    struct process process;
    struct text content; /* of the innermost element */
    struct error *error; /* the one that is open */
    struct frame frame;
    uint64_t count; /* of the open pair, in which it comes before the number */
    unsigned depth;
    bool in_command, in_suppression;
};

static bool is(const char *name, const char *wanted)
{
    return strcmp(name, wanted) == 0;
}

static const char *content(const struct reader *reader)
{
    const char *start = reader->content.length ? reader->content.chars : "";
    const char *end = start + reader->content.length;
    start += strspn(start, " \t\r\n");
    while (end > start && strchr(" \t\r\n", end[-1]))
        end--;
    return intern(start, end - start);
}

static uint64_t number(const struct reader *reader, int base)
{
    return reader->content.length ? strtoull(reader->content.chars, NULL, base) : 0;
}

static struct section *last_section(const struct reader *reader)
{
    return &reader->error->sections.items[reader->error->sections.count - 1];
}

/* A sentence fills the empty section that an error starts with, or opens another. */
static void add_sentence(struct reader *reader, const char *sentence)
{
    if (reader->error->sections.count == 1 && !*last_section(reader)->text)
        last_section(reader)->text = sentence;
    else
        error_add_section(reader->error, sentence);
}

static void start_element(void *data, const char *name, const char **attributes)
{
    (void)attributes;
    struct reader *reader = data;
    reader->content.length = 0;
    reader->depth++;
    if (reader->depth == 2 && (is(name, "error") || is(name, "fatal_signal"))) {
        reader->error =
            process_add_error(&reader->process, is(name, "error") ? UNKNOWN_KIND : FATAL_SIGNAL_KIND);
        error_add_section(reader->error, "");
    } else if (is(name, "stack") && reader->error && last_section(reader)->frames.count) {
        error_add_section(reader->error, "");
    } else if (is(name, "frame")) {
        reader->frame = (struct frame){0};
    } else if (is(name, "argv")) {
        reader->in_command = true;
    } else if (is(name, "suppression")) {
        reader->in_suppression = true;
    }
}

static void end_in_error(struct reader *reader, const char *name)
{
    struct frame *frame = &reader->frame;
    if (is(name, "ip")) {
        frame->address = number(reader, 16);
    } else if (is(name, "obj")) {
        frame->object = content(reader);
    } else if (is(name, "fn")) {
        frame->function = content(reader);
    } else if (is(name, "dir")) {
        frame->directory = content(reader);
    } else if (is(name, "file")) {
        frame->file = content(reader);
    } else if (is(name, "line")) {
        frame->line = number(reader, 10);
    } else if (is(name, "frame")) {
        /* A signal's stack comes after its cause, but belongs to its headline. */
        bool is_signal = is(reader->error->kind, FATAL_SIGNAL_KIND);
        struct section *section = is_signal ? reader->error->sections.items : last_section(reader);
        ARRAY_PUSH(&section->frames, *frame);
    } else if (is(name, "kind")) {
        reader->error->kind = content(reader);
    } else if (is(name, "what") || is(name, "auxwhat") || is(name, "text") || is(name, "event")) {
        add_sentence(reader, content(reader));
    } else if (is(name, "signame")) {
        add_sentence(reader, fatal_signal_headline(content(reader)));
    } else if (is(name, "leakedbytes")) {
        reader->error->leaked_bytes = number(reader, 10);
    } else if (is(name, "unique")) {
        process_number_error(&reader->process, number(reader, 16));
    }
}

static void end_outside_error(struct reader *reader, const char *name)
{
    if (is(name, "pid")) {
        reader->process.pid = number(reader, 10);
    } else if (reader->in_command && (is(name, "exe") || is(name, "arg"))) {
        process_add_word(&reader->process, content(reader));
    } else if (is(name, "argv")) {
        reader->in_command = false;
    } else if (is(name, "count")) {
        reader->count = number(reader, 10);
    } else if (is(name, "unique")) {
        process_set_count(&reader->process, number(reader, 16), reader->count);
    }
}

static void end_element(void *data, const char *name)
{
    struct reader *reader = data;
    if (--reader->depth == 1)
        reader->error = NULL;
    if (reader->in_suppression)
        reader->in_suppression = !is(name, "suppression");
    else if (reader->error)
        end_in_error(reader, name);
    else
        end_outside_error(reader, name);
    reader->content.length = 0;
}

static void add_content(void *data, const char *bytes, int length)
{
    struct reader *reader = data;
    text_add_bytes(&reader->content, bytes, length);
}

/* Returns where the damage is, or NULL. The parser never sees the root close: a forked child that shares its
 * parent's file closes it before the parent is done. */
static const char *feed(XML_Parser parser, struct reader *reader, const char *start, const char *end)
{
    static const char closing[] = "</valgrindoutput>";
    const char *origin = start; /* of the parser's count of bytes */
    while (start < end) {
        const char *found = memmem(start, end - start, closing, strlen(closing));
        for (const char *stop = found ? found : end; start < stop;) {
            int length = MIN(stop - start, 1 << 20);
            if (XML_Parse(parser, start, length, false) != XML_STATUS_OK)
                return origin + XML_GetCurrentByteIndex(parser);
            start += length;
        }
        if (found) {
            reader->process.finished = true;
            start += strlen(closing);
            origin += strlen(closing);
        }
    }
    /* This flushes what the parser holds back. It then complains of the open root. */
    XML_Parse(parser, "", 0, true);
    return NULL;
}

static const char *read_document(struct merged *merged, const char *path, const char *text, const char *start,
                                 const char *end)
{
    struct reader reader = {.process.path = path};
    XML_Parser parser = XML_ParserCreate("UTF-8");
    INVARIANT(parser);
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, start_element, end_element);
    XML_SetCharacterDataHandler(parser, add_content);
    const char *damage = feed(parser, &reader, start, end);
    const char *problem = damage ? damage_at(text, damage, XML_ErrorString(XML_GetErrorCode(parser))) : NULL;
    XML_ParserFree(parser);

    /* Half an error cannot be matched with the same error from another process. */
    if (reader.error)
        error_free(&reader.process.errors.items[--reader.process.errors.count]);
    merge_process(merged, &reader.process);
    text_free(&reader.content);
    return problem;
}

const char *read_xml(struct merged *merged, const char *path, const char *text)
{
    const char *problem = NULL;
    for (const char *start = strstr(text, XML_ROOT), *next; start; start = next) {
        next = strstr(start + 1, XML_ROOT);
        const char *end = next ? next : start + strlen(start);
        const char *declaration = memmem(start, end - start, "<?xml", strlen("<?xml"));
        const char *found = read_document(merged, path, text, start, declaration ? declaration : end);
        problem = problem ? problem : found;
    }
    return problem;
}
