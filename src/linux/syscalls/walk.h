/* What a system call does with its arguments and with guest memory. The walker follows pointers only into
 * mapped memory, and visits only bytes that the kernel looks at. Any thread may call, with no lock held. */
#pragma once

#include "linux/tool.h"

/* A parameter is shown as `call(name)`. Suppression files match on that, so the names are Valgrind's. */
struct syscall_parameter {
    const char *call, *name;
};

/* Any member may be NULL. No range is empty. */
struct syscall_visitor {
    /* Before the call: the kernel uses the low `bytes` of argument `index`, from 0. */
    void (*uses)(struct syscall_parameter parameter, unsigned index, unsigned bytes);
    /* Before the call. The range need not be mapped. */
    void (*reads)(struct syscall_parameter parameter, guest_addr start, size_t length);
    void (*may_write)(struct syscall_parameter parameter, guest_addr start, size_t length);
    /* After the call. */
    void (*wrote)(guest_addr start, size_t length);
};

/* NULL for a call that has no row. */
const char *syscall_name(long number);

/* A thread's walk after a call relies on its walk before that call, which notes buffer lengths that the
 * kernel overwrites. */
void syscall_walk_before(const struct syscall *call, const struct syscall_visitor *visitor);
void syscall_walk_after(const struct syscall *call, const struct syscall_visitor *visitor);
