/* The language of the system-call tables. One description serves the walks before and after a call: each
 * walk_ function does what belongs to the walk at hand, and nothing in the other. */
#pragma once

#include "linux/mappings.h"
#include "linux/peek.h"
#include "linux/syscalls/walk.h"

struct walk {
    const struct syscall *call;
    const uint64_t *args;
    const struct syscall_visitor *visitor;
    bool after;
    struct syscall_parameter parameter;
};

enum use {
    USE_NONE,
    USE_VALUE,
    USE_DESCRIPTOR, /* which must be open */
    USE_STRING,
    USE_READ,
    USE_OPAQUE,
    USE_VECTOR_READ,    /* an array of struct iovec */
    USE_SOCKET_ADDRESS, /* read, as its family has it */
    USE_FILL,           /* the kernel writes through this use and those below */
    USE_FILL_RESULT,    /* all must be writable; the call returns how many elements it wrote */
    USE_FILL_IF_CUT,    /* written only when a signal cuts the call short */
    USE_FILL_SIZED,     /* the next argument points to the room, which the kernel replaces by the length */
    USE_VECTOR_FILL,    /* an array of struct iovec; the call returns how many bytes it wrote */
};

struct argument {
    const char *name;
    enum use use : 8;
    bool optional; /* the pointer may be NULL */
    uint8_t width; /* of the argument itself */
    uint8_t count; /* the argument, from 1, that holds the number of elements; 0 for just one */
    uint32_t size; /* of an element */
};

// clang-format off
#define UNUSED                       {NULL, USE_NONE, false, 0, 0, 0}
#define BYTE(name)                   {#name, USE_VALUE, false, 1, 0, 0}
#define SHORT(name)                  {#name, USE_VALUE, false, 2, 0, 0}
#define INT(name)                    {#name, USE_VALUE, false, 4, 0, 0}
#define FD(name)                     {#name, USE_DESCRIPTOR, false, 4, 0, 0}
#define LONG(name)                   {#name, USE_VALUE, false, 8, 0, 0}
#define POINTER(name, use, optional, count, size) {name, use, optional, 8, count, size}
#define STRING(name)                 POINTER(#name, USE_STRING, false, 0, 0)
#define STRING_IF(name)              POINTER(#name, USE_STRING, true, 0, 0)
#define READS(name, type)            POINTER(#name, USE_READ, false, 0, sizeof(type))
#define READS_IF(name, type)         POINTER(#name, USE_READ, true, 0, sizeof(type))
#define READS_N(name, count, type)   POINTER(#name, USE_READ, false, count, sizeof(type))
#define READS_N_IF(name, count, type) POINTER(#name, USE_READ, true, count, sizeof(type))
#define OPAQUE(name, type)           POINTER(#name, USE_OPAQUE, false, 0, sizeof(type))
#define FILLS(name, type)            POINTER(#name, USE_FILL, false, 0, sizeof(type))
#define FILLS_IF(name, type)         POINTER(#name, USE_FILL, true, 0, sizeof(type))
#define FILLS_N(name, count, type)   POINTER(#name, USE_FILL, false, count, sizeof(type))
#define RETURNS(name, count, type)   POINTER(#name, USE_FILL_RESULT, false, count, sizeof(type))
#define RETURNS_IF(name, count, type) POINTER(#name, USE_FILL_RESULT, true, count, sizeof(type))
#define REMAINDER(name)              POINTER(#name, USE_FILL_IF_CUT, true, 0, sizeof(struct timespec))
#define FILLS_SIZED(name)            POINTER(#name, USE_FILL_SIZED, true, 0, 0)
#define GATHERS(name, count)         POINTER(#name, USE_VECTOR_READ, false, count, 1)
#define SCATTERS(name, count)        POINTER(#name, USE_VECTOR_FILL, false, count, 1)
#define ADDRESS(name, count)         POINTER(#name, USE_SOCKET_ADDRESS, true, count, 1)
// clang-format on

/* Walks what a row cannot say. */
typedef void special_walk(struct walk *walk);

struct syscall_row {
    const char *name;
    struct argument arguments[6];
    special_walk *special;
    const char *shown_as;        /* if not as `name` */
    const char *memory_shown_as; /* where the names of its buffers differ from those of its values */
};

/* NULL for a call that has none. */
const struct syscall_row *syscall_row(long number);

/* The arguments that follow a command word. */
struct command {
    uint32_t code;
    struct argument arguments[4];
};

/* Walks the row of `commands`, if any, whose code is `code`. Its arguments start at index `first`. */
#define WALK_COMMAND(walk, commands, code, first)                                                            \
    walk_command(walk, commands, COUNT_OF(commands), code, first)
void walk_command(struct walk *walk, const struct command *commands, size_t count, uint32_t code,
                  unsigned first);
/* Walks one argument, which has no `count`. */
#define WALK_ARGUMENT(walk, index, ...) walk_argument(walk, index, (struct argument)__VA_ARGS__)
void walk_argument(struct walk *walk, unsigned index, struct argument argument);
/* Walks another call, which this one makes on the guest's behalf. */
void walk_inner_call(const struct walk *outer, const struct syscall *call, bool after);

static inline bool succeeded(const struct walk *walk)
{
    return walk->after && (unsigned long)walk->call->result <= -4096UL;
}

/* The result of a call that succeeded, else 0. */
static inline size_t result_count(const struct walk *walk)
{
    return succeeded(walk) ? walk->call->result : 0;
}

/* The kernel refuses a negative count. */
static inline size_t int_count(uint64_t argument)
{
    return MAX((int)argument, 0);
}

void walk_access(struct walk *walk, const char *name, enum syscall_access access, guest_addr start,
                 size_t length);
void walk_reads(struct walk *walk, const char *name, guest_addr start, size_t length);
/* Reads up to and with the terminator, but at most `limit` bytes. */
void walk_string(struct walk *walk, const char *name, guest_addr start, size_t limit);
/* All of `room` must be writable, and success writes the first `length` bytes of it. */
void walk_returns(struct walk *walk, const char *name, guest_addr start, size_t room, size_t length);
void walk_fills(struct walk *walk, const char *name, guest_addr start, size_t length);
/* After the call, whatever its result. */
void walk_wrote(struct walk *walk, guest_addr start, size_t length);
/* The `count` iovecs at `vector` and their buffers, of which the first `written` bytes were filled. */
void walk_vector(struct walk *walk, const char *name, enum syscall_access access, guest_addr vector,
                 size_t count, size_t written);
void walk_socket_address(struct walk *walk, const char *name, guest_addr start, size_t length);

#define FIELD_BYTES(type, field) sizeof(((type *)0)->field)
/* The field is shown behind `prefix`. */
#define WALK_FIELD(walk, prefix, type, start, field)                                                         \
    walk_reads(walk, prefix #field, (start) + offsetof(type, field), FIELD_BYTES(type, field))

#define PEEK_FIELD(type, start, field) peek((start) + offsetof(type, field), FIELD_BYTES(type, field))

/* Copies a structure that leads the walk further. One that is out of reach is visited, so that it shows. */
bool walk_fetch(struct walk *walk, const char *name, void *copy, guest_addr start, size_t length);

/* Carries a length from the thread's walk before a call to its walk after. */
size_t walk_note(const struct walk *walk, size_t length);

/* files.c */
special_walk walk_open, walk_openat, walk_fcntl, walk_poll, walk_select, walk_pselect, walk_epoll_ctl,
    walk_utimensat, walk_name_to_handle, walk_open_by_handle, walk_vmsplice, walk_mount, walk_fsconfig,
    walk_quotactl, walk_sysfs, walk_getxattrat, walk_setxattrat, walk_statmount, walk_sized_request,
    walk_landlock_rule;
/* ioctl.c */
special_walk walk_ioctl;
/* sockets.c */
special_walk walk_recvfrom, walk_sendmsg, walk_recvmsg, walk_sendmmsg, walk_recvmmsg, walk_setsockopt,
    walk_getsockopt;
void walk_filter_program(struct walk *walk, const char *name, guest_addr program);
/* process.c */
special_walk walk_clone, walk_clone3, walk_execve, walk_execveat, walk_wait4, walk_prctl, walk_arch_prctl,
    walk_ptrace, walk_seccomp, walk_capget, walk_capset, walk_sched_setattr, walk_sched_getattr,
    walk_perf_event_open, walk_keyctl, walk_syslog, walk_modify_ldt;
/* memory.c */
special_walk walk_mmap, walk_mremap, walk_mincore, walk_mbind, walk_set_mempolicy, walk_get_mempolicy,
    walk_migrate_pages;
/* signals.c */
special_walk walk_sigaction, walk_sigprocmask, walk_sigaltstack, walk_sigqueueinfo, walk_tgsigqueueinfo,
    walk_timer_create, walk_mq_notify, walk_clock_nanosleep, walk_adjtimex, walk_clock_adjtime;
/* ipc.c */
special_walk walk_futex, walk_futex_waitv, walk_semctl, walk_shmctl, walk_msgctl, walk_msgsnd, walk_msgrcv,
    walk_mq_open;
/* aio.c */
special_walk walk_io_submit, walk_io_getevents;
/* io_uring.c */
special_walk walk_io_uring_setup, walk_io_uring_enter, walk_io_uring_register, walk_io_uring_mapping;
/* bpf.c */
special_walk walk_bpf;
