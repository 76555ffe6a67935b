/* A place that reports are written to: a file, a descriptor or a socket, held on a hidden descriptor. */
#pragma once

#include "base/descriptors.h"
#include "base/options.h"

/* Zero-initialise it. */
struct output {
    struct descriptor descriptor;
    bool is_open, has_failed;
    const char *name; /* "log" for --log-file, --log-fd and --log-socket */
    const struct destination *destination;
    char *path; /* of a file */
};

/* Ends the run with one line if the destination cannot be opened. A file is emptied unless `continues`. */
void output_open(struct output *output, const char *name, const struct destination *destination,
                 bool continues);
/* In the child of a fork: closes the output under --child-silent-after-fork, or else moves to a new file if
 * the name has %p in it, and says whether it did. */
bool output_forked(struct output *output);
/* Drops the bytes if the output is closed or broken. A file that fails is named once on the standard error.
 */
void output_write(struct output *output, const char *bytes, size_t length);

/* Whether it is a file with %p in its name. */
bool is_per_process(const struct destination *destination);

/* Expands %p, %n, %q{VAR} and %% in the value of `option`, into a path that is absolute, from the directory
 * that the run started in. The caller frees it. Ends the run with one line if the value is malformed. */
char *expand_file_name(const char *option, const char *pattern);
