/* What gdb reads with qXfer. Private to this folder. The other threads must be stopped. */
#pragma once

#include <signal.h>

#include "base/text.h"
#include "base/util.h"

struct document {
    const char *name;
    void (*write)(struct text *out);
};

/* Ends with a row that has no name. CHANNEL_FEATURES names each. */
extern const struct document documents[];

/* The signal that the calling thread last stopped for. */
extern PER_THREAD siginfo_t reported_signal;

enum { THREAD_NAME_BYTES = 17 };
/* "" if the kernel does not tell. */
void thread_name(pid_t tid, char name[THREAD_NAME_BYTES]);
