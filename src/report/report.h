/* Reports: errors are folded, suppressed, counted, and written at once as text, XML and JSON.
 *
 * Any thread may call, holding no lock of RANK_REPORT or above. No lock is held between calls, so a tool may
 * take its own while it describes an error:
 *
 *     struct error *error = error_begin(&(struct error_key){&invalid_read, trace_here(pc), .size = 4});
 *     if (!error)
 *         return;
 *     error_headline(error, "Invalid read of size %d", 4);
 *     error_note(error, "Address 0x%lx is 0 bytes after a block of size 40 alloc'd", address);
 *     error_stack(error, allocated_at);
 *     error_end(error);
 */
#pragma once

#include <signal.h>

#include "base/options.h"
#include "base/text.h"
#include "translate/traces.h"

/* --- Errors. --- */

/* Define each as a static constant: its address identifies it. */
struct error_kind {
    const char *name;        /* in XML and JSON: "InvalidRead" */
    const char *suppression; /* "Memcheck:Addr"; a size in the key is appended */
    bool no_blank_line;      /* the text does not end with an empty line */
};

/* Errors are repeats of each other when all of this is equal, the stacks in their top four frames. */
struct error_key {
    const struct error_kind *kind;
    trace_id stack;    /* 0 if it has none */
    unsigned size;     /* for Addr and Value; else 0 */
    const char *extra; /* the suppression's extra line, "write(buf)" or "malloc(size)"; or NULL. Copied. */
    uint64_t detail;   /* whatever else tells two errors apart */
};

struct error;

/* Counts the error. Returns NULL if there is nothing to write: it is a repeat (at the cost of one hash
 * probe), suppressed, or past --error-limit. Otherwise describe it and call error_end. */
struct error *error_begin(const struct error_key *key);

void error_headline(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* These follow the error's own stack in the order given. A note is one line, with no leading space. */
void error_note(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_stack(struct error *error, trace_id stack);
/* A stack of just this address. */
void error_code_address(struct error *error, guest_addr address);
/* The descriptor that a --track-fds error is about. `path` may be NULL. */
void error_descriptor(struct error *error, int fd, const char *path);
/* Writes it. Does not return under --exit-on-first-error. */
void error_end(struct error *error);

/* --- Leaks. Loss records are never folded. --- */

struct loss_record {
    enum leak_kind kind;
    trace_id stack;
    uint64_t bytes, blocks; /* the bytes include those lost indirectly */
    bool is_error;          /* it counts in the error summary, as an error or as a suppressed one */
};

/* Call when a leak search starts: the list of used suppressions gives the bytes of the last search. */
void report_leak_search(void);
/* Counts the record, and says whether a suppression matches it. Call it for every record, shown or not. */
bool report_count_loss(const struct loss_record *record);
/* Writes a record that was not suppressed. */
void report_loss(const struct loss_record *record, const char *format, ...) PRINTF_LIKE(2);

/* Managed objects of one type, made by one stack and kept by one root. Strings are NULL where not known. */
struct retained {
    const char *type, *root;
    char *path; /* a shortest one, from the root */
    trace_id allocated_at;
    uint64_t objects, bytes;
};
typedef ARRAY(struct retained) retained_list;

/* For JSON only. */
void report_retained(const struct retained *retained);

/* --- Summaries. A tool writes their text itself with log_line, if report_wants_summaries. --- */

/* False under -q and --xml=yes. */
bool report_wants_summaries(void);

struct report_figure {
    const char *group, *name; /* "definitely_lost", "bytes"; a group's figures are adjacent */
    uint64_t value;
};

/* For XML and JSON only. `name` is "heap_summary" or "leak_summary". */
void report_figures(const char *name, const struct report_figure *figures, size_t count);
/* For JSON only. `frames` is NULL for figures that belong to no stack. */
void report_stack_figures(const char *name, const frame_list *frames, const struct report_figure *figures,
                          size_t count);
/* `name` is "all_heap_blocks_freed". */
void report_fact(const char *name, bool value);

/* Shows a line that the next one replaces, if the log is a terminal. NULL erases it. */
void report_progress(const char *line);

/* Set where there is a managed runtime: whether it made this call for its own use. */
extern bool (*report_is_runtimes_own)(trace_id stack);

/* --- Other messages. --- */

/* A stack in the text log. */
void report_stack(trace_id trace);
/* Appends "main (a.c:10)", as a stack would show the function that holds `ref`. */
void report_add_location(struct text *out, code_ref ref);
void report_add_frame(struct text *out, const struct frame *frame);
/* What the guest prints with VALGRIND_PRINTF. `stack` is 0 for none. */
void report_client_message(const char *message, trace_id stack);

/* --- For the gdb server and monitor commands. --- */

/* If set, it is called after each error is shown, with the number shown so far. */
extern void (*error_shown_hook)(unsigned shown);
unsigned report_errors_shown(void);
/* These write to the text log. */
void report_all_errors(bool with_suppressed);
void report_last_error(void);
/* The notes that `describe` adds about the address. */
void report_description(void (*describe)(struct error *, guest_addr), guest_addr address);

/* --- The life of the process, in order. --- */

/* After options_parse: opens the outputs, reads the suppressions and writes the preamble. */
void report_start(void);

/* Gives the calling thread's number, from 1, and its name (NULL for none; copied). The default is 1. */
void report_set_thread(unsigned number, const char *name);
unsigned report_thread_number(void);

/* In the child of a fork, once the locks are released. */
void report_forked(void);
/* Just before an exec that is expected to succeed, traced or not: completes the XML document. */
void report_exec(void);
/* The exec failed after all. */
void report_exec_failed(void);

/* The guest dies of this signal. `main_stack_size` is for the hint about stack overflow. */
void report_fatal_signal(const siginfo_t *info, trace_id stack, bool dumps_core, size_t main_stack_size);
/* The guest has ended. Call it before the report of open descriptors and before the tool's `finish`. */
void report_guest_ended(void);
/* Writes the error summary and completes the outputs. Returns the status to exit with, which is
 * --error-exitcode if that applies and else `guest_status`. */
int report_finish(int guest_status);

/* Errors so far, with repeats and without suppressed ones (VALGRIND_COUNT_ERRORS). */
uint64_t report_error_count(void);
/* Nests, for the calling thread: +1 for VALGRIND_DISABLE_ERROR_REPORTING and -1 for ENABLE. */
void report_disable_errors(int change);
