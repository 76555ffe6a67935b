// build: gcc -O0 -g -w
// about: padding, opaque user data and unused arguments of system calls may be undefined

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
    long junk;
    int pair[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);

    int fd = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR, junk);
    syscall(SYS_fcntl, fd, F_GETFL, junk);
    syscall(SYS_ioctl, fd, FIOCLEX, junk);
    syscall(SYS_write, junk << 32 | fd, junk, 0L);
    syscall(SYS_mmap, NULL, 4096L, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, junk, 0L);
    syscall(SYS_sendto, pair[0], "a", 1L, 0, NULL, junk);
    int *freed = malloc(sizeof *freed);
    free(freed);
    syscall(SYS_futex, freed, FUTEX_WAKE_PRIVATE, 1, junk, junk, junk);

    struct flock lock;
    lock.l_type = F_RDLCK, lock.l_whence = SEEK_SET, lock.l_start = lock.l_len = 0;
    fcntl(fd, F_SETLK, &lock);

    struct epoll_event event;
    event.events = EPOLLIN, event.data.fd = pair[1];
    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, pair[1], &event);

    struct pollfd unused;
    unused.fd = -1;
    poll(&unused, 1, 0);

    struct timespec times[2];
    times[0].tv_nsec = times[1].tv_nsec = UTIME_OMIT;
    futimens(fd, times);

    stack_t stack;
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, NULL);

    struct sigevent notice;
    notice.sigev_notify = SIGEV_NONE;
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &notice, &timer);

    struct sockaddr_un path;
    path.sun_family = AF_UNIX;
    strcpy(path.sun_path, "/dev/null/none");
    connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&path, sizeof path);

    struct ifreq interface;
    strcpy(interface.ifr_name, "lo");
    ioctl(pair[0], SIOCGIFINDEX, &interface);

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct iovec parts[2];
    parts[0].iov_len = 0, parts[1] = (struct iovec){"b", 1};
    struct msghdr message;
    message.msg_name = NULL, message.msg_iov = parts + 1, message.msg_iovlen = 1;
    message.msg_control = control, message.msg_controllen = sizeof control;
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    sendmsg(pair[0], &message, 0);
    writev(fd, parts, 2);
}
