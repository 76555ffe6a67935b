/* A place that reports are written to: a file, a descriptor or a socket, held on a hidden descriptor. */
#pragma once

#include "base/descriptors.h"
#include "base/options.h"

/* Zero-initialise it. */
struct output {
    struct descriptor descriptor;
    bool is_open;
    const char *name; /* "log" for --log-file, --log-fd and --log-socket */
    const struct destination *destination;
    char *path; /* of a file */
};

/* Ends the run with one line if the destination cannot be opened. A file is emptied unless `continues`. */
void output_open(struct output *output, const char *name, const struct destination *destination,
                 bool continues);
/* In the child of a fork: closes the output under --child-silent-after-fork, or else moves to a new file if
 * the name now expands differently, and says whether it did. */
bool output_forked(struct output *output);
/* Writes all of it, or drops it if the output is closed or broken. Raises no signal in the guest. */
void output_write(struct output *output, const char *bytes, size_t length);

/* Expands %p, %n, %q{VAR} and %% in the value of `option`, into a path that is absolute, from the directory
 * that the run started in. The caller frees it. Ends the run with one line if the value is malformed. */
char *expand_file_name(const char *option, const char *pattern);
