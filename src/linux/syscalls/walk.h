/* What a system call does with its arguments and with guest memory. The walker follows pointers only into
 * mapped memory, and visits only bytes that the kernel looks at. Any thread may call, with no lock held. */
#pragma once

#include "linux/tool.h"

/* An argument, or a part of the memory that one leads to. */
struct syscall_parameter {
    const char *call, *parent, *name; /* `parent` may be NULL */
    unsigned parent_index;            /* stands for a '#' in `parent` */
    unsigned index;                   /* follows `name`, if `is_element` */
    bool is_element;
};

/* Such as "sendmsg(msg.msg_iov[1])", for the caller to free. Suppression files match on this text, so the
 * names are Valgrind's. */
char *syscall_parameter_text(const struct syscall_parameter *parameter);

enum syscall_access {
    ACCESS_READ,
    ACCESS_OPAQUE, /* read, but only to be ignored or handed back */
    ACCESS_WRITE,  /* room that the kernel may write to */
};

/* No range is empty. */
struct syscall_visitor {
    /* The kernel uses the low `bytes` of argument `index`, from 0. */
    void (*uses)(const struct syscall_parameter *parameter, unsigned index, unsigned bytes);
    /* The range need not be mapped. */
    void (*accesses)(const struct syscall_parameter *parameter, enum syscall_access access, guest_addr start,
                     size_t length);
    /* The kernel wrote the range or, for asynchronous input, may do so from now on without notice. */
    void (*wrote)(guest_addr start, size_t length);
    /* The kernel does work with no system call, and tells of it in the word at this address. Each time that
     * the guest is about to load the word, call syscall_walk_notice. May be NULL. */
    void (*posts_notices)(guest_addr address);
};

/* NULL for a call that has no row. */
const char *syscall_name(long number);
/* Whether that argument, from 0, names an open descriptor. */
bool syscall_takes_descriptor(long number, unsigned index);

/* A thread's walk after a call relies on its walk before that call, which notes buffer lengths that the
 * kernel overwrites. It calls `wrote` only. */
void syscall_walk_before(const struct syscall *call, const struct syscall_visitor *visitor);
void syscall_walk_after(const struct syscall *call, const struct syscall_visitor *visitor);

/* Calls `wrote` for that work. False if the word is no such notice. */
bool syscall_walk_notice(guest_addr address, const struct syscall_visitor *visitor);
