/* --pages-as-heap: every mapping is a block, and each system call that changes any is one event. */
#pragma once

#include "linux/tool.h"

/* On the first thread, before it runs: counts what the loader has mapped. */
void pages_start(void);
/* The first thread's stack counts as far as it has been used. For the meter. */
void pages_stack_grew(void);

void pages_before_syscall(const struct syscall *call);
void pages_after_syscall(const struct syscall *call);
