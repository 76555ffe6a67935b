/* The gdb server, as the process sees it. It has no thread of its own: the guest thread that stops the others
 * talks to the debugger. */
#pragma once

#include "linux/debugger.h"

extern const struct debugger gdb_server;
