/* The guest's seccomp filters. The kernel would apply them to the engine's own calls too, so the engine runs
 * them itself. Functions act on the calling thread. */
#pragma once

#include "linux/tool.h"

/* Call if the thread has filters. False if the call is not to be made: the registers then hold its result, or
 * are set for the handler of SIGSYS. */
bool seccomp_allows(const struct syscall *call);

long seccomp_prctl(const struct syscall *call);

/* Gives the filters to the kernel, for a program that is about to run natively. Returns 0 or -errno. */
long seccomp_impose(void);
