/* A wait that only the engine has interrupted is made again. This keeps its timeout from starting afresh.
 * Functions act on the calling thread. */
#pragma once

#include "linux/tool.h"

/* The call to make in place of `call`: itself, or a copy with what is left of its time. */
const struct syscall *timeout_begin(const struct syscall *call);
/* The call that timeout_begin last saw was interrupted, and the guest will make it again. */
void timeout_interrupted(void);
