/* Memcheck's hooks around system calls, for struct tool. */
#pragma once

#include "linux/tool.h"

/* Reports undefined arguments, and buffers that are inaccessible or that the kernel would read undefined. */
void memcheck_before_syscall(const struct syscall *call);
/* Marks what the kernel wrote as defined, with rax, rcx and r11. */
void memcheck_after_syscall(const struct syscall *call);

/* For a load of a byte whose undefined bits are SHADOW_ESCAPE. True if that only marks a word in which the
 * kernel tells of its work, which is then taken into account. */
bool memcheck_take_notice(guest_addr address);
