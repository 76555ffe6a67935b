/* Readers of the report formats. Each merges every process that `text` holds, and returns NULL, or else why
 * it stopped, in a string that lasts. Errors that come before any damage are kept. A text that merely ends
 * early is not damaged: its last process was killed, or called exec.
 *
 * `text` is valid UTF-8 with no control characters but white space. */
#pragma once

#include "cli/report/merge.h"

#define XML_ROOT "<valgrindoutput>"
#define NOT_A_REPORT "line 1: not a report from --xml=yes or --json-file, nor a Massif or Callgrind profile"

const char *read_xml(struct merged *merged, const char *path, const char *text);
const char *read_json(struct merged *merged, const char *path, const char *text);

bool is_massif_file(const char *text);
/* A profile is written in one piece, so one that ends early is damaged. */
const char *read_massif(struct merged *merged, const char *path, const char *text);
