/* Memcheck's hooks around system calls, for struct tool. */
#pragma once

#include "linux/tool.h"

/* Reports undefined arguments, and buffers that are inaccessible or that the kernel would read undefined. */
void memcheck_before_syscall(const struct syscall *call);
/* Marks what the kernel wrote as defined, with rax, rcx and r11. */
void memcheck_after_syscall(const struct syscall *call);
