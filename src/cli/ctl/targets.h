/* Finding the user's runs of vigil, and talking to one. */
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

/* Appends the command's answer, and says whether it worked. 0 seconds is for ever. */
bool target_ask(int socket, const char *command, long seconds, struct text *answer);

/* Carries bytes between the standard streams and the process, until either end closes. */
void target_relay(pid_t pid, int socket);
