/* Writers of the merged errors. */
#pragma once

#include <stdio.h>

#include "cli/report/merge.h"

void write_text(FILE *file, const struct merged *merged);

/* SARIF 2.1.0. Source files below `source_root`, an absolute path, are named relative to it. */
void write_sarif(FILE *file, const struct merged *merged, const char *source_root);
