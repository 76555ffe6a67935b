/* What vigil-report knows of a process and its errors, whichever format they came in.
 *
 * Every string is interned, so it lasts for the whole run and equal strings are the same pointer. One that
 * the report left out is NULL. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "base/util.h"

struct frame {
    uint64_t address;
    const char *object, *function, *directory, *file;
    uint64_t line; /* 0 if unknown */
};

/* A sentence and the stack that goes with it, which may be empty. */
struct section {
    const char *text;
    ARRAY(struct frame) frames;
};

struct error {
    const char *kind;
    uint64_t count, leaked_bytes;
    ARRAY(struct section) sections; /* the first says what happened and where */
};

/* What Massif knows of one allocation stack. */
struct site {
    struct section stack;
    uint64_t most_bytes, bytes_at_peak, bytes_at_exit, allocations, temporaries;
};

/* Managed objects that a program still held at its end. */
struct retained {
    struct section stack; /* its text is their type */
    const char *path;
    uint64_t bytes, objects;
};

struct process {
    const char *path;
    struct text command;
    uint64_t pid;
    bool is_profile; /* its tool looks for no errors */
    bool finished;   /* false: a kill or an exec cut its report short */
    ARRAY(struct error) errors;
    struct map positions; /* an error's number plus 1, to its position in `errors` plus 1 */
};

/* The kind given to a death by signal, which the formats do not count as an error. */
#define FATAL_SIGNAL_KIND "FatalSignal"
#define UNKNOWN_KIND "Unknown"

/* Control characters become '?', so that no name from a guest can drive a terminal. */
const char *intern(const char *text, size_t length);
const char *intern_string(const char *text);
const char *intern_format(const char *format, ...) PRINTF_LIKE(1);

const char *fatal_signal_headline(const char *signal_name);

/* What is wrong with a file, and on which line. */
const char *damage_at(const char *text, const char *position, const char *cause);

void process_add_word(struct process *process, const char *word);
/* A report gives each error a number, and says at its end how often each number occurred. */
void process_number_error(struct process *process, uint64_t number); /* the one added last */
void process_set_count(struct process *process, uint64_t number, uint64_t count);

/* These append a member and return it. */
struct error *process_add_error(struct process *process, const char *kind);
struct section *error_add_section(struct error *error, const char *text);

void error_free(struct error *error);
bool error_is_leak(const struct error *error);
/* "main (a.c:10)" */
const char *frame_label(const struct frame *frame);
/* Whether the frame is in the C or C++ library, or in Valgrind's stand-in for a function of theirs. */
bool frame_is_in_runtime(const struct frame *frame);
