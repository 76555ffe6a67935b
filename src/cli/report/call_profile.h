/* Profiles in Callgrind's or Cachegrind's format, added together. A cost has one number for each event. */
#pragma once

#include <stdio.h>

#include "cli/report/tree.h"

enum { MOST_EVENTS = 64 };

struct line_cost {
    const char *file;
    uint64_t line;
    int64_t cost[];
};

struct call {
    struct function *caller, *callee;
    const char *file; /* of the call */
    uint64_t line, count;
    int64_t cost[];
};

typedef ARRAY(struct call *) call_list;

struct function {
    const char *name, *file, *object; /* "???" where not known; `object` may be NULL */
    ARRAY(struct line_cost *) lines;
    call_list calls, callers;
    int64_t *self, *inclusive;    /* the second after call_profile_finish */
    const struct function *cycle; /* the same for functions that reach each other */
    bool is_visited;
};

struct call_profile {
    const char *path, *command, *creator; /* of the first file */
    size_t parts;
    ARRAY(const char *) descriptions;
    const char *events[MOST_EVENTS];
    size_t event_count;
    int64_t totals[MOST_EVENTS];
    ARRAY(struct function *) functions;
    struct map members; /* functions, lines and calls, by a hash of what tells them apart */
};

/* These make what is not there yet. */
struct function *profile_function(struct call_profile *profile, const char *object, const char *file,
                                  const char *name);
struct line_cost *profile_line(struct call_profile *profile, struct function *function, const char *file,
                               uint64_t line);
struct call *profile_call(struct call_profile *profile, struct function *caller, struct function *callee,
                          const char *file, uint64_t line);

void cost_add(const struct call_profile *profile, int64_t *to, const int64_t *cost);
void call_profile_finish(struct call_profile *profile);

/* The call graph unfolded, with each function's cost shared among its callers in proportion. */
struct tree call_profile_tree(struct call_profile *profile, size_t event);

bool is_callgrind_file(const char *text);
/* Adds to the profile. Returns NULL, or what is wrong. */
const char *read_callgrind(struct call_profile *profile, const char *path, const char *text);
void write_callgrind(FILE *file, const struct call_profile *profile);
