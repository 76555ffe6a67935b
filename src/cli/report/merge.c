#include "cli/report/merge.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/layout.h"
#include "base/text.h"

#define CALLS_COMPARED 4

/* How much of the headline tells errors at one place apart; the rest holds values that vary by process. */
static size_t steady_length(const struct error *error)
{
    static const char *const variable_parts[] = {"(0x", " 0x", ": ", "ile descriptor "};
    const char *headline = error->sections.items[0].text;
    size_t length = error_is_leak(error) ? 0 : strlen(headline);
    for (size_t i = 0; i < COUNT_OF(variable_parts); i++) {
        const char *part = strstr(headline, variable_parts[i]);
        if (part)
            length = MIN(length, (size_t)(part - headline));
    }
    return length;
}

static void describe_frame(struct text *identity, const struct frame *frame)
{
    text_format(identity, "|%s", frame->function ? frame->function : "");
    if (frame->function && frame_is_in_runtime(frame)) /* whose lines differ from one machine to the next */
        return;
    if (frame->file && frame->line)
        text_format(identity, " %s:%" PRIu64, base_name(frame->file), frame->line);
    else /* objects are loaded at page boundaries */
        text_format(identity, " %s+%" PRIx64, frame->object ? base_name(frame->object) : "",
                    frame->address % PAGE_BYTES);
}

static const char *identify(const struct error *error)
{
    const struct section *first = &error->sections.items[0];
    struct text identity = {0};
    text_format(&identity, "%s|%.*s", error->kind, (int)steady_length(error), first->text);
    size_t calls = 0;
    for (size_t i = 0; i < first->frames.count; i++) {
        const struct frame *frame = &first->frames.items[i];
        /* The frames of inlined functions share one address. */
        calls += i == 0 || frame->address != frame[-1].address;
        if (calls > CALLS_COMPARED && !error_is_leak(error))
            break;
        describe_frame(&identity, frame);
    }
    const char *interned = intern(identity.chars, identity.length);
    text_free(&identity);
    return interned;
}

/* A record's number means nothing outside its own process. */
static void drop_record_number(struct error *error)
{
    const char **headline = &error->sections.items[0].text;
    const char *number = strstr(*headline, " in loss record ");
    if (number)
        *headline = intern(*headline, number - *headline);
}

static void merge_error(struct merged *merged, const struct process *process, struct error error)
{
    drop_record_number(&error);
    const char *identity = identify(&error);
    size_t position = map_get(&merged->positions, (uintptr_t)identity);
    if (!position) {
        ARRAY_PUSH(&merged->errors, (struct distinct_error){.identity = identity});
        position = merged->errors.count;
        map_put(&merged->positions, (uintptr_t)identity, position);
    }
    struct distinct_error *distinct = &merged->errors.items[position - 1];
    if (!distinct->hits.count || distinct->hits.items[distinct->hits.count - 1].process != process)
        ARRAY_PUSH(&distinct->hits, (struct hit){.process = process});
    distinct->hits.items[distinct->hits.count - 1].count += error.count;
    distinct->count += error.count;

    if (!distinct->error.kind || error.leaked_bytes > distinct->error.leaked_bytes) {
        error_free(&distinct->error);
        distinct->error = error;
    } else {
        error_free(&error);
    }
}

void merge_process(struct merged *merged, struct process *process)
{
    map_clear(&process->positions);
    struct process *kept = allocate(sizeof *kept);
    *kept = *process;
    memset(&kept->errors, 0, sizeof kept->errors);
    ARRAY_PUSH(&merged->processes, kept);
    merged->processes_with_errors += process->errors.count > 0;
    for (size_t i = 0; i < process->errors.count; i++)
        merge_error(merged, kept, process->errors.items[i]);
    free(process->errors.items);
}
