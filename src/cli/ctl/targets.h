/* Finding the user's runs of vigil, and connecting to one. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "base/util.h"
#include "gdb/channel.h"

struct target {
    pid_t pid;
    char *tool, *prefix, *command;
};

typedef ARRAY(struct target) target_list;

/* Ends the program with one line, behind the name that it was called by. */
_Noreturn void refuse(const char *format, ...) PRINTF_LIKE(1);

/* Those that match, by rising id. 0 and NULL match any. */
target_list targets_find(pid_t pid, const char *prefix);
/* Why targets_find has nothing for this id. */
const char *target_absence(pid_t pid);

/* Returns a socket that speaks gdb's protocol. 0 seconds is for ever. */
int target_connect(pid_t pid, enum bell kind, long seconds);

/* Rings that come together may merge, so each is repeated until it is answered. */
enum { RING_MILLISECONDS = 250 };
/* False if the process does not answer rings, or no longer. */
bool target_ring(pid_t pid, uint64_t number);
bool is_readable(int fd, long milliseconds);
/* How often to look for a process that has yet to start. */
enum { SEARCH_MICROSECONDS = 20000 };
