/* --track-fds: descriptors that are used or closed when not open, or left open at exit. And --modify-fds.
 *
 * The kernel is the judge of what is open: a misuse is a call that failed with EBADF, and the list at exit is
 * the kernel's. The records only add where each descriptor was opened and closed. */
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "linux/mappings.h"
#include "linux/proc_files.h"
#include "linux/syscalls/walk.h"
#include "linux/threads.h"
#include "report/observer.h"
#include "report/report.h"

enum role {
    MAKES = 1, /* it returns a new one */
    NAMES = 2, /* which has a path worth showing */
};

static const uint8_t roles[] = {
    [SYS_open] = MAKES | NAMES,
    [SYS_openat] = MAKES | NAMES,
    [SYS_openat2] = MAKES | NAMES,
    [SYS_creat] = MAKES | NAMES,
    [SYS_open_by_handle_at] = MAKES | NAMES,
    [SYS_mq_open] = MAKES | NAMES,
    [SYS_memfd_create] = MAKES | NAMES,
    [SYS_dup] = MAKES,
    [SYS_socket] = MAKES,
    [SYS_accept] = MAKES,
    [SYS_accept4] = MAKES,
    [SYS_eventfd] = MAKES,
    [SYS_eventfd2] = MAKES,
    [SYS_epoll_create] = MAKES,
    [SYS_epoll_create1] = MAKES,
    [SYS_timerfd_create] = MAKES,
    [SYS_inotify_init] = MAKES,
    [SYS_inotify_init1] = MAKES,
    [SYS_fanotify_init] = MAKES,
    [SYS_userfaultfd] = MAKES,
    [SYS_perf_event_open] = MAKES,
    [SYS_pidfd_open] = MAKES,
    [SYS_pidfd_getfd] = MAKES,
    [SYS_io_uring_setup] = MAKES,
    [SYS_memfd_secret] = MAKES,
    [SYS_open_tree] = MAKES,
    [SYS_fsopen] = MAKES,
    [SYS_fsmount] = MAKES,
    [SYS_fspick] = MAKES,
};

static const struct error_kind bad_close = {"FdBadClose", "CoreError:FdBadClose", true};
static const struct error_kind bad_use = {"FdBadUse", "CoreError:FdBadUse", true};
static const struct error_kind not_closed = {"FdNotClosed", "CoreError:FdNotClosed", false};

/* The latest life of one descriptor number. */
struct record {
    int fd;
    trace_id opened, closed; /* 0: inherited, and still open */
    uint64_t order;
    char *path, *socket; /* either may be NULL */
};

DEFINE_LOCK(records_lock, RANK_TOOL)
static struct map records; /* by descriptor, plus one */
static uint64_t opened_count;
static int highest_given = STDERR_FILENO;

static struct record *find_record(int fd)
{
    return (struct record *)map_get(&records, (uint64_t)(uint32_t)fd + 1);
}

static struct record *record_of(int fd)
{
    struct record *record = find_record(fd);
    if (!record) {
        record = allocate(sizeof *record);
        record->fd = fd;
        map_put(&records, fd + 1UL, (uint64_t)record);
    }
    return record;
}

static char *path_of(int fd)
{
    char path[PATH_MAX];
    descriptor_path(fd, path);
    return path[0] == '/' ? copy_string(path) : NULL;
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
};

static void add_endpoint(struct text *out, const union socket_address *address)
{
    char host[INET6_ADDRSTRLEN];
    int family = address->any.sa_family;
    unsigned port = ntohs(address->v4.sin_port);
    if (!port ||
        !inet_ntop(family, family == AF_INET ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr,
                   host, sizeof host))
        text_add(out, "<unbound>");
    else
        text_format(out, family == AF_INET ? "%s:%u" : "[%s]:%u", host, port);
}

/* NULL if it is no socket. */
static char *describe_socket(int fd)
{
    union socket_address own = {.storage = {0}};
    union socket_address peer = {.storage = {0}};
    if (getsockname(fd, &own.any, &(socklen_t){sizeof own}) != 0)
        return NULL;
    int family = own.any.sa_family;
    if (family == AF_UNIX)
        return format_string("AF_UNIX socket %d: %s", fd,
                             own.local.sun_path[0] ? own.local.sun_path : "<unknown>");
    if (family != AF_INET && family != AF_INET6)
        return format_string("pf-%d socket %d", family, fd);
    getpeername(fd, &peer.any, &(socklen_t){sizeof peer});
    struct text out = {0};
    text_format(&out, "%s socket %d: ", family == AF_INET ? "AF_INET" : "AF_INET6", fd);
    add_endpoint(&out, &own);
    text_add(&out, " <-> ");
    add_endpoint(&out, &peer);
    return out.chars;
}

static trace_id stack_of_call(void)
{
    return trace_here(vcpu.cpu.rip);
}

/* Takes over `path`. */
static void note_opened(int fd, char *path)
{
    struct record *record = record_of(fd);
    free(record->path);
    free(record->socket);
    *record = (struct record){fd, stack_of_call(), 0, ++opened_count, NULL, describe_socket(fd)};
    record->path = path;
    highest_given = MAX(highest_given, fd);
}

static void note_duplicated(int fd, int original)
{
    const struct record *record = find_record(original);
    if (fd != original)
        note_opened(fd, record && record->path ? copy_string(record->path) : path_of(fd));
}

static void note_opened_at(guest_addr array, size_t count)
{
    int fd;
    for (size_t i = 0; i < count && guest_read(&fd, array + i * sizeof fd, sizeof fd); i++)
        note_opened(fd, NULL);
}

static void note_received(guest_addr message_at)
{
    struct msghdr message;
    struct cmsghdr header;
    if (!guest_read(&message, message_at, sizeof message))
        return;
    guest_addr control = (guest_addr)message.msg_control;
    for (size_t at = 0; at + sizeof header <= message.msg_controllen &&
                        guest_read(&header, control + at, sizeof header) && header.cmsg_len >= sizeof header;
         at += CMSG_ALIGN(header.cmsg_len))
        if (header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS)
            note_opened_at(control + at + sizeof header, (header.cmsg_len - sizeof header) / sizeof(int));
}

static void note_range_closed(unsigned first, unsigned last)
{
    for (size_t i = 0; i < records.capacity; i++) {
        struct record *record = (struct record *)records.slots[i].value;
        if (records.slots[i].key && !record->closed && (unsigned)record->fd >= first &&
            (unsigned)record->fd <= last)
            record->closed = stack_of_call();
    }
}

bool (*report_is_runtimes_own)(trace_id stack);

static bool is_runtimes_own(trace_id stack)
{
    return !options.show_runtime && report_is_runtimes_own && report_is_runtimes_own(stack);
}

static void report_misuse(int fd, bool closes)
{
    const struct record *record = find_record(fd);
    bool was_closed = record && record->closed;
    /* Programs close every number in a range to be rid of what they inherited. */
    if (closes && fd >= 0 && !was_closed)
        return;
    if (was_closed && is_runtimes_own(record->closed) && is_runtimes_own(stack_of_call()))
        return;
    const struct error_kind *kind = closes && was_closed ? &bad_close : &bad_use;
    struct error *error = error_begin(&(struct error_key){kind, stack_of_call(), .detail = (unsigned)fd});
    if (!error)
        return;
    if (kind == &bad_close && (record->path || record->socket))
        error_headline(error, "File descriptor %d: %s is already closed", fd,
                       record->path ? record->path : record->socket);
    else if (kind == &bad_close)
        error_headline(error, "File descriptor %d: file descriptor %d is already closed", fd, fd);
    else
        error_headline(error, "File descriptor %d %s", fd,
                       fd < 0       ? "Invalid file descriptor"
                       : was_closed ? "was closed already"
                                    : "was never created");
    error_descriptor(error, fd, was_closed ? record->path : NULL);
    if (was_closed) {
        error_note(error, "Previously closed");
        error_stack(error, record->closed);
    }
    if (was_closed && record->opened) {
        error_note(error, "Originally opened");
        error_stack(error, record->opened);
    }
    error_end(error);
}

/* Moves a new descriptor to a number that has not been used before, so that a stale one stays invalid. */
static int renumbered(int fd)
{
    if (fd > highest_given || (fd <= STDERR_FILENO && options.modify_fds == MODIFY_FDS_YES))
        return fd;
    int moved = fcntl(fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, highest_given + 1);
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

static void note_success(const struct syscall *call, enum role role)
{
    int result = (int)call->result;
    int first = (int)call->args[0];
    switch (call->number) {
    case SYS_close:
        record_of(first)->closed = stack_of_call();
        break;
    case SYS_close_range:
        if (!(call->args[2] & CLOSE_RANGE_CLOEXEC))
            note_range_closed(first, call->args[1]);
        break;
    case SYS_fcntl:
        if ((int)call->args[1] != F_DUPFD && (int)call->args[1] != F_DUPFD_CLOEXEC)
            break;
        __attribute__((fallthrough));
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
        note_duplicated(result, first);
        break;
    case SYS_pipe:
    case SYS_pipe2:
    case SYS_socketpair:
        note_opened_at(call->args[call->number == SYS_socketpair ? 3 : 0], 2);
        break;
    case SYS_signalfd:
    case SYS_signalfd4:
        if (first == -1)
            note_opened(result, NULL);
        break;
    case SYS_recvmsg:
        note_received(call->args[1]);
        break;
    default:
        if (role & MAKES)
            note_opened(result, role & NAMES ? path_of(result) : NULL);
    }
}

void track_fds_after_syscall(struct syscall *call)
{
    if (LIKELY(options.track_fds == TRACK_FDS_NO && options.modify_fds == MODIFY_FDS_NO) ||
        current_thread->is_sharer)
        return;
    enum role role = (size_t)call->number < COUNT_OF(roles) ? roles[call->number] : 0;
    int first = (int)call->args[0];
    lock_take(&records_lock);
    if (call->result >= 0) {
        if ((role & MAKES) && options.modify_fds != MODIFY_FDS_NO)
            call->result = renumbered((int)call->result);
        note_success(call, role);
    } else if (call->result == -EBADF && options.track_fds != TRACK_FDS_NO &&
               syscall_takes_descriptor(call->number, 0) && first != AT_FDCWD) {
        /* F_GETFD is how a program asks whether a descriptor is open. */
        bool is_probe = call->number == SYS_fcntl && (int)call->args[1] == F_GETFD;
        if (!is_probe && (descriptor_is_hidden(first) || fcntl(first, F_GETFD) < 0))
            report_misuse(first, call->number == SYS_close);
    }
    lock_release(&records_lock);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct record *a = left;
    const struct record *b = right;
    return a->order != b->order ? ORDER_OF(b->order, a->order) : ORDER_OF(b->fd, a->fd);
}

static void report_open(const struct record *record, bool is_at_exit)
{
    struct error *error = NULL;
    if (record->opened && is_at_exit) {
        error = error_begin(&(struct error_key){&not_closed, record->opened, .detail = record->fd});
        if (!error)
            return;
    }
    char *socket = describe_socket(record->fd);
    char *path = record->opened ? (record->path ? copy_string(record->path) : NULL) : path_of(record->fd);
    const char *separator = path ? ": " : options.xml ? "" : ":";
    char *what =
        socket ? socket : format_string("file descriptor %d%s%s", record->fd, separator, path ? path : "");
    if (error) {
        error_headline(error, "Open %s", what);
        error_descriptor(error, record->fd, path);
        error_end(error);
    } else if (record->opened) {
        log_line("Open %s", what);
        report_stack(record->opened);
        log_line("%s", "");
    } else if (!is_at_exit && options.track_fds == TRACK_FDS_NO) {
        log_line("Open %s", what);
    } else if (!options.xml || !is_at_exit) {
        log_line("Open %s\n   <inherited from parent>\n", what);
    }
    free(what);
    free(path);
}

static void report_all_open(bool is_at_exit)
{
    ARRAY(struct record) open = {0};
    size_t inherited = 0, runtimes_own = 0;
    DIR *listing = opendir("/proc/thread-self/fd");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fd == dirfd(listing) || descriptor_is_hidden(fd))
            continue;
        const struct record *record = find_record(fd);
        bool is_known = record && record->opened && !record->closed;
        if (is_known && is_runtimes_own(record->opened)) {
            runtimes_own++;
            continue;
        }
        ARRAY_PUSH(&open, is_known ? *record : (struct record){.fd = fd});
        inherited += !is_known;
    }
    closedir(listing);

    size_t shown = options.track_fds == TRACK_FDS_ALL || !is_at_exit ? open.count : open.count - inherited;
    bool has_frame = is_at_exit && !options.xml && (shown || options.verbosity > 0);
    if (has_frame)
        log_line("FILE DESCRIPTORS: %zu open (%zu inherited) at exit.", open.count, inherited);
    if (has_frame && runtimes_own)
        log_line("%zu more are the runtime's own.", runtimes_own);
    if (!is_at_exit)
        log_line("FILE DESCRIPTORS: %zu open.", open.count);
    ARRAY_SORT(&open, compare_newest_first);
    for (size_t i = 0; i < shown; i++)
        report_open(&open.items[i], is_at_exit);
    if (has_frame)
        log_line("%s", "");
    free(open.items);
}

void track_fds_report(void)
{
    if (options.track_fds == TRACK_FDS_YES || options.track_fds == TRACK_FDS_ALL)
        report_all_open(true);
}

void track_fds_list(void)
{
    report_all_open(false);
}
