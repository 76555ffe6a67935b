/* Finds the files that the command line names, and hands each to the reader for its format. */
#pragma once

#include "cli/report/merge.h"

/* NULL, or what is wrong with the file. */
const char *read_file(struct merged *merged, const char *path);

/* Reads all that it can of `paths`, which ends with NULL, and complains of the rest. Returns whether it read
 * everything. */
bool read_arguments(struct merged *merged, char **paths, bool compares);

const char *printable_path(const char *path);
