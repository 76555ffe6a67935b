/* Private to this folder: what a report holds, and the formats that write it. Writers run under the report
 * lock.
 */
#pragma once

#include "report/suppressions.h"

enum { THREAD_NAME_SIZE = 64 };

struct thread_identity {
    unsigned number;
    char name[THREAD_NAME_SIZE]; /* "" for none */
};

/* One of the lines or stacks that follow an error's own stack. Exactly one member is set. */
struct error_part {
    char *note;
    trace_id stack;
    code_ref address;
};

struct error {
    uint64_t id, count, last_seen;
    const struct error_kind *kind;
    struct suppression_subject subject;
    struct suppression *suppressed_by;
    struct thread_identity thread;

    bool is_described;
    char *headline;
    ARRAY(struct error_part) parts;
    const struct loss_record *loss;
    bool has_descriptor;
    int fd;
    char *path;
};

struct death {
    const siginfo_t *info;
    const char *name;  /* "SIGSEGV" */
    const char *event; /* NULL unless the CPU raised it */
    bool has_address, dumps_core;
    trace_id stack;
    size_t main_stack_size;
};

struct summary {
    uint64_t errors, contexts, suppressed, suppressed_contexts;
    ARRAY(struct error *) seen;       /* without loss records; the latest seen first */
    ARRAY(struct suppression *) used; /* the latest used first */
};

/* A format. Any member may be NULL. */
struct writer {
    void (*start)(void);
    void (*forked)(void);
    void (*exec)(bool has_failed);
    void (*error)(const struct error *error);
    void (*message)(const char *message, trace_id stack);
    void (*death)(const struct death *death);
    void (*guest_ended)(void);
    void (*figures)(const char *name, const struct report_figure *figures, size_t count);
    void (*stack_figures)(const char *name, const frame_list *frames, const struct report_figure *figures,
                          size_t count);
    void (*retained)(const struct retained *retained);
    void (*fact)(const char *name, bool value);
    /* `is_early` under --exit-on-first-error. */
    void (*finish)(const struct summary *summary, bool is_early);
};

extern const struct writer text_writer, xml_writer, json_writer;

/* --- report.c --- */

void report_lock(void);
void report_unlock(void);
const struct thread_identity *reporting_thread(void);
/* Writes the error in each format, and ends the run if it `counts` under --exit-on-first-error. */
void write_error(const struct error *error, bool counts);

/* The lines that open a run, before the command. Ends with NULL. */
const char *const *banner(void);
bool tool_reports_errors(void);

/* --- text_writer.c --- */

void write_error_text(const struct error *error);

/* --- errors.c --- */

const struct summary *errors_summarize(void);
/* The frames of a part that is no note. The caller frees `items`. */
frame_list part_stack(const struct error_part *part);

/* --- source_lines.c --- */

/* The frame's line of source, trimmed, if it is the user's own code and its file can be read. Else NULL. */
const char *own_source_line(const struct frame *frame);
