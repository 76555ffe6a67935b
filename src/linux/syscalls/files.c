/* Calls on files and descriptors whose use of memory depends on a flag, a command or a structure. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <linux/quota.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "linux/syscalls/rows.h"

static void walk_creation_mode(struct walk *walk, unsigned flags_index)
{
    int flags = walk->args[flags_index];
    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE)
        WALK_ARGUMENT(walk, flags_index + 1, SHORT(mode));
}

void walk_open(struct walk *walk)
{
    walk_creation_mode(walk, 1);
}

void walk_openat(struct walk *walk)
{
    walk_creation_mode(walk, 2);
}

static void walk_lock(struct walk *walk, int command)
{
    guest_addr lock = walk->args[2];
    WALK_ARGUMENT(walk, 2, LONG(lock));
    WALK_FIELD(walk, "lock->", struct flock, lock, l_type);
    WALK_FIELD(walk, "lock->", struct flock, lock, l_whence);
    WALK_FIELD(walk, "lock->", struct flock, lock, l_start);
    WALK_FIELD(walk, "lock->", struct flock, lock, l_len);
    if (command >= F_OFD_GETLK)
        WALK_FIELD(walk, "lock->", struct flock, lock, l_pid);
    if (command == F_GETLK || command == F_OFD_GETLK)
        walk_fills(walk, "lock", lock, sizeof(struct flock));
}

void walk_fcntl(struct walk *walk)
{
    enum { GET_OWNER_UIDS = 17, DUPFD_QUERY = 1027 };
    static const struct command commands[] = {
        {F_SETFD, {INT(arg)}},
        {F_SETFL, {INT(arg)}},
        {F_DUPFD, {INT(arg)}},
        {F_DUPFD_CLOEXEC, {INT(arg)}},
        {DUPFD_QUERY, {INT(arg)}},
        {F_SETOWN, {INT(arg)}},
        {F_SETSIG, {INT(arg)}},
        {F_SETLEASE, {INT(arg)}},
        {F_NOTIFY, {INT(arg)}},
        {F_SETPIPE_SZ, {INT(arg)}},
        {F_ADD_SEALS, {INT(arg)}},
        {F_SETOWN_EX, {READS(F_SETOWN_EX, struct f_owner_ex)}},
        {F_GETOWN_EX, {FILLS(F_GETOWN_EX, struct f_owner_ex)}},
        {GET_OWNER_UIDS, {FILLS(arg, uid_t[2])}},
        {F_GET_RW_HINT, {FILLS(arg, uint64_t)}},
        {F_SET_RW_HINT, {READS(arg, uint64_t)}},
    };
    int command = walk->args[1];
    if ((command >= F_GETLK && command <= F_SETLKW) || (command >= F_OFD_GETLK && command <= F_OFD_SETLKW))
        walk_lock(walk, command);
    else
        WALK_COMMAND(walk, commands, command, 2);
}

void walk_poll(struct walk *walk)
{
    size_t count = int_count(walk->args[1]);
    if (count)
        WALK_ARGUMENT(walk, 0, LONG(ufds));
    for (size_t i = 0; i < count; i++) {
        guest_addr element = walk->args[0] + i * sizeof(struct pollfd);
        guest_addr revents = element + offsetof(struct pollfd, revents);
        if (walk->after) {
            if (!succeeded(walk) && walk->call->result != -EINTR)
                return;
            walk_wrote(walk, revents, sizeof(short));
            continue;
        }
        struct pollfd watch;
        if (!walk_fetch(walk, "ufds.fd", &watch, element, sizeof watch))
            return;
        WALK_FIELD(walk, "ufds.", struct pollfd, element, fd);
        if (watch.fd >= 0)
            WALK_FIELD(walk, "ufds.", struct pollfd, element, events);
        walk_access(walk, "ufds.revents", ACCESS_WRITE, revents, sizeof(short));
    }
}

void walk_select(struct walk *walk)
{
    static const char *const names[] = {"readfds", "writefds", "exceptfds"};
    size_t bits = int_count(walk->args[0]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        guest_addr set = walk->args[1 + i];
        if (!set)
            continue;
        /* The last byte may hold bits that do not count. */
        walk_reads(walk, names[i], set, bits / CHAR_BIT);
        if (succeeded(walk))
            walk_wrote(walk, set, align_up(bits, LONG_WIDTH) / CHAR_BIT);
    }
}

void walk_pselect(struct walk *walk)
{
    walk_select(walk);
    guest_addr pair = walk->args[5], mask = pair ? peek(pair, sizeof mask) : 0;
    if (pair)
        walk_reads(walk, "sig", pair, mask ? 2 * sizeof mask : sizeof mask);
    if (mask)
        walk_reads(walk, "sig->ss", mask, sizeof(uint64_t));
}

void walk_epoll_ctl(struct walk *walk)
{
    if ((int)walk->args[1] == EPOLL_CTL_DEL)
        return;
    WALK_ARGUMENT(walk, 3, READS(event, uint32_t));
    walk_access(walk, "event", ACCESS_OPAQUE, walk->args[3] + offsetof(struct epoll_event, data),
                sizeof(epoll_data_t));
}

void walk_utimensat(struct walk *walk)
{
    static const char *const names[2][2] = {{"times[0].tv_sec", "times[0].tv_nsec"},
                                            {"times[1].tv_sec", "times[1].tv_nsec"}};
    for (size_t i = 0; i < COUNT_OF(names) && walk->args[2]; i++) {
        guest_addr time = walk->args[2] + i * sizeof(struct timespec);
        long nanoseconds = PEEK_FIELD(struct timespec, time, tv_nsec);
        walk_reads(walk, names[i][1], time + offsetof(struct timespec, tv_nsec), sizeof(long));
        if (nanoseconds != UTIME_NOW && nanoseconds != UTIME_OMIT)
            walk_reads(walk, names[i][0], time, sizeof(time_t));
    }
}

static size_t handle_bytes(guest_addr handle)
{
    return sizeof(struct file_handle) +
           MIN(PEEK_FIELD(struct file_handle, handle, handle_bytes), MAX_HANDLE_SZ);
}

void walk_name_to_handle(struct walk *walk)
{
    enum { UNIQUE_MOUNT_ID = 1 };
    guest_addr handle = walk->args[2];
    size_t id_bytes = walk->args[4] & UNIQUE_MOUNT_ID ? sizeof(uint64_t) : sizeof(int);
    WALK_FIELD(walk, "handle->", struct file_handle, handle, handle_bytes);
    walk_fills(walk, "handle", handle, handle_bytes(handle));
    walk_fills(walk, "mnt_id", walk->args[3], id_bytes);
    if (walk->after && walk->call->result == -EOVERFLOW) {
        walk_wrote(walk, handle, sizeof(struct file_handle));
        walk_wrote(walk, walk->args[3], id_bytes);
    }
}

void walk_open_by_handle(struct walk *walk)
{
    walk_reads(walk, "handle", walk->args[1], handle_bytes(walk->args[1]));
}

void walk_vmsplice(struct walk *walk)
{
    int flags = fcntl(walk->args[0], F_GETFL);
    if (flags >= 0)
        walk_vector(walk, "iov", (flags & O_ACCMODE) == O_RDONLY ? ACCESS_WRITE : ACCESS_READ, walk->args[1],
                    walk->args[2], result_count(walk));
}

void walk_mount(struct walk *walk)
{
    /* `data` is in a form that only the file system knows. */
    if (walk->args[2])
        walk_string(walk, "type", walk->args[2], PATH_MAX);
}

void walk_fsconfig(struct walk *walk)
{
    static const struct command commands[] = {
        {FSCONFIG_SET_FLAG, {STRING(key)}},
        {FSCONFIG_SET_STRING, {STRING(key), STRING(value)}},
        {FSCONFIG_SET_BINARY, {STRING(key), READS_N(value, 5, char), INT(aux)}},
        {FSCONFIG_SET_PATH, {STRING(key), STRING(value), INT(aux)}},
        {FSCONFIG_SET_PATH_EMPTY, {STRING(key), STRING(value), INT(aux)}},
        {FSCONFIG_SET_FD, {STRING(key), UNUSED, INT(aux)}},
    };
    WALK_COMMAND(walk, commands, walk->args[1], 2);
}

void walk_quotactl(struct walk *walk)
{
    /* A mask in each structure says which of its fields the kernel takes. */
    static const struct command commands[] = {
        {Q_QUOTAON, {INT(id), STRING_IF(addr)}},
        {Q_GETFMT, {UNUSED, FILLS(addr, uint32_t)}},
        {Q_GETINFO, {UNUSED, FILLS(addr, struct if_dqinfo)}},
        {Q_SETINFO, {UNUSED, OPAQUE(addr, struct if_dqinfo)}},
        {Q_GETQUOTA, {INT(id), FILLS(addr, struct if_dqblk)}},
        {Q_SETQUOTA, {INT(id), OPAQUE(addr, struct if_dqblk)}},
        {Q_GETNEXTQUOTA, {INT(id), FILLS(addr, struct if_nextdqblk)}},
    };
    uint32_t command = walk->args[walk->call->number == SYS_quotactl ? 0 : 1];
    WALK_COMMAND(walk, commands, command >> SUBCMDSHIFT, 2);
}

void walk_sysfs(struct walk *walk)
{
    enum { INDEX_OF_NAME = 1, NAME_OF_INDEX };
    char name[NAME_MAX];
    if ((int)walk->args[0] == INDEX_OF_NAME)
        WALK_ARGUMENT(walk, 1, STRING(path));
    if ((int)walk->args[0] == NAME_OF_INDEX && succeeded(walk))
        walk_wrote(walk, walk->args[2], MAX(guest_read_string(name, walk->args[2], sizeof name), 0) + 1);
}

/* The kernel's struct xattr_args. */
struct attribute_value {
    guest_addr start;
    uint32_t size, flags;
};

void walk_setxattrat(struct walk *walk)
{
    struct attribute_value value;
    if (guest_read(&value, walk->args[4], sizeof value))
        walk_reads(walk, "args->value", value.start, value.size);
}

void walk_getxattrat(struct walk *walk)
{
    struct attribute_value value;
    if (guest_read(&value, walk->args[4], sizeof value))
        walk_returns(walk, "args->value", value.start, value.size, result_count(walk));
}

void walk_sized_request(struct walk *walk)
{
    walk_reads(walk, "req", walk->args[0], MAX(peek(walk->args[0], sizeof(uint32_t)), sizeof(uint32_t)));
}

void walk_statmount(struct walk *walk)
{
    walk_sized_request(walk);
    walk_returns(walk, "smbuf", walk->args[1], walk->args[2], peek(walk->args[1], sizeof(uint32_t)));
}

void walk_landlock_rule(struct walk *walk)
{
    enum { RULE_NET_PORT = 2 };
    static const struct command commands[] = {
        {LANDLOCK_RULE_PATH_BENEATH, {READS(rule_attr, struct landlock_path_beneath_attr)}},
        {RULE_NET_PORT, {READS(rule_attr, uint64_t[2])}},
    };
    WALK_COMMAND(walk, commands, walk->args[1], 2);
}
