#include "base/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/util.h"

enum {
    ROOM = 16,       /* for all of the engine's descriptors */
    HIGHEST = 16384, /* the kernel's table grows to the highest number in use, and fork copies it */
    APART_STACK_BYTES = 8 << 20,
};

DEFINE_LOCK(lock, RANK_LEAF)
static struct descriptor *kept_list;
static _Atomic int lowest = INT_MAX;

static int duplicate_high(int fd)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t top = MIN(MIN(limit.rlim_cur + ROOM, limit.rlim_max), HIGHEST);
    /* A descriptor stays usable when the limit is lowered beneath it again. */
    bool raised = top > limit.rlim_cur && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){top, limit.rlim_max});
    int copy = -1;
    for (long from = (long)top - ROOM; copy < 0 && from > STDERR_FILENO - ROOM; from -= MAX(ROOM, from / 2))
        copy = fcntl(fd, F_DUPFD_CLOEXEC, MAX(from, STDERR_FILENO + 1));
    if (raised)
        setrlimit(RLIMIT_NOFILE, &limit);
    if (copy >= 0 && copy < lowest)
        lowest = copy;
    return copy;
}

bool descriptor_keep(struct descriptor *kept, int fd)
{
    lock_take(&lock);
    kept->fd = duplicate_high(fd);
    if (kept->fd >= 0) {
        kept->next = kept_list;
        kept_list = kept;
    }
    lock_release(&lock);
    return kept->fd >= 0;
}

void descriptor_close(struct descriptor *kept)
{
    lock_take(&lock);
    for (struct descriptor **link = &kept_list; *link; link = &(*link)->next)
        if (*link == kept) {
            *link = kept->next;
            close(kept->fd);
            kept->fd = -1;
            break;
        }
    lock_release(&lock);
}

int descriptor_next_hidden(unsigned from)
{
    int found = -1;
    lock_take(&lock);
    for (struct descriptor *kept = kept_list; kept; kept = kept->next)
        if (kept->fd >= 0 && (unsigned)kept->fd >= from && (found < 0 || kept->fd < found))
            found = kept->fd;
    lock_release(&lock);
    return found;
}

bool descriptor_is_hidden(int fd)
{
    return UNLIKELY(fd >= lowest) && descriptor_next_hidden(fd) == fd;
}

void descriptor_vacate(int fd)
{
    if (fd < lowest)
        return;
    lock_take(&lock);
    for (struct descriptor *kept = kept_list; kept; kept = kept->next)
        if (kept->fd == fd) {
            kept->fd = duplicate_high(fd);
            close(fd);
        }
    lock_release(&lock);
}

uint64_t block_all_signals(void)
{
    uint64_t all = UINT64_MAX, before;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    return before;
}

void restore_signals(uint64_t mask)
{
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

struct errand {
    void (*job)(void *);
    void *context;
    bool done;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    block_all_signals(); /* libc has just unblocked one of its own */
    if (close_range(0, UINT_MAX, CLOSE_RANGE_UNSHARE) && unshare(CLONE_FILES))
        return NULL;
    errand->job(errand->context);
    errand->done = true;
    return NULL;
}

bool descriptors_run_apart(void (*job)(void *), void *context)
{
    struct errand errand = {job, context, false};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, APART_STACK_BYTES);
    pthread_t thread;
    uint64_t mask = block_all_signals();
    bool started = !pthread_create(&thread, &attributes, run_errand, &errand);
    restore_signals(mask);
    if (started)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return errand.done;
}
