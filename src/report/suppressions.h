/* Suppressions: reading their files, finding the one that matches an error, and writing one for an error. The
 * caller holds the report lock. */
#pragma once

#include "report/report.h"
#include "report/stacks.h"

enum location_type { LOCATION_FUNCTION, LOCATION_OBJECT, LOCATION_SOURCE, LOCATION_ANY_FRAMES };

struct location {
    enum location_type type;
    const char *pattern;
    const char *plain_name; /* the pattern for a function that vigil replaces */
    unsigned line;          /* for a source file; 0 for any */
};

struct suppression {
    const char *name, *file;
    unsigned line;     /* of the name */
    const char *kind;  /* without the tool: "Addr4" */
    const char *extra; /* a pattern, or NULL for any */
    unsigned leak_kinds;
    ARRAY(struct location) locations;

    size_t order;             /* in which it was read */
    struct suppression *next; /* in its bucket of the index */
    uint64_t uses, last_used, leaked_bytes, leaked_blocks;
};

/* What a suppression is compared with. */
struct suppression_subject {
    char tool[32], kind[32]; /* "Memcheck", "Addr4" */
    const char *extra;
    int leak_kind; /* -1 if it is no leak */
    trace_id stack;
};

/* --- suppression_file.c --- */

/* Reads the files of --suppressions that have not been read yet. A bad one ends the run. */
void suppressions_read(bool guest_is_running);

/* --- suppressions.c --- */

/* Keeps the suppression. */
void suppressions_add(struct suppression *suppression);
/* The last one read that matches, or NULL. */
struct suppression *suppressions_find(const struct suppression_subject *subject);

/* The lines of a suppression that matches exactly the subject. */
struct generated {
    char *kind, *extra; /* "Memcheck:Leak"; "match-leak-kinds: definite" or NULL */
    ARRAY(struct location) locations;
    char *text; /* all of it, with its braces */
};

#define GENERATED_NAME "insert_a_suppression_name_here"

struct generated suppression_generate(const struct suppression_subject *subject);
void generated_free(struct generated *generated);
