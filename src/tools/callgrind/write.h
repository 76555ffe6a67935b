/* The files that the profilers write. Needs the other threads stopped. */
#pragma once

#include "tools/callgrind/table.h"

struct part {
    unsigned number;    /* from 1 */
    unsigned thread_id; /* 0 for all */
    bool is_last;
    const char *trigger;
};

/* Ends the run with one line if the file cannot be made. */
void write_check(void);
void write_part(const struct table *table, const struct part *part);
