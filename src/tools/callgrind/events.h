/* What is counted. A cost is an array of `events.count` numbers, one for each event in use. */
#pragma once

#include "base/util.h"

enum event {
    INSTRUCTIONS,
    READS,
    WRITES,
    FIRST_LEVEL_FETCH_MISSES,
    FIRST_LEVEL_READ_MISSES,
    FIRST_LEVEL_WRITE_MISSES,
    LAST_LEVEL_FETCH_MISSES,
    LAST_LEVEL_READ_MISSES,
    LAST_LEVEL_WRITE_MISSES,
    BRANCHES,
    BRANCH_MISSES,
    INDIRECT_BRANCHES,
    INDIRECT_BRANCH_MISSES,
    BUS_LOCKS,
    SYSCALLS,
    SYSCALL_TIME,
    SYSCALL_CPU_TIME,
    EVENT_COUNT,
};

struct events {
    bool has_call_graph; /* the tool is Callgrind */
    unsigned count;
    /* Where each event is in a cost. INSTRUCTIONS is first, so for any other 0 means that it is not in use.
     */
    uint8_t column[EVENT_COUNT];
    char *names; /* in that order, with spaces between */
};

extern struct events events;

void events_choose(bool has_call_graph);

static inline bool event_in_use(enum event event)
{
    return event == INSTRUCTIONS || events.column[event];
}

/* Logs the summary of a whole run. */
void events_log(const uint64_t *totals);
