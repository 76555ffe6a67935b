// build: gcc -O0 -g -w
// about: bad bytes behind the pointers of system calls, and bytes that a call leaves unwritten

#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;

// The volatile store makes the compiler emit a conditional jump.
#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

int main(void)
{
    int pair[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    char *fresh = malloc(200), *small = malloc(8),
         *pages = mmap(0, 8192, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);

    struct iovec parts[] = {{"ab", 2}, {fresh, 2}};
    writev(pair[0], parts, 2);                                                // @SyscallParam
    sendmsg(pair[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0); // @SyscallParam
    write(-1, pages + 4090, 10);                                              // @SyscallParam
    access(fresh, F_OK);                                                      // @SyscallParam
    fstat(999, (void *)small);                                                // @SyscallParam
    ioctl(-1, FIONBIO, fresh);                                                // @SyscallParam
    fcntl(-1, F_SETFD, *(int *)fresh);                                        // @SyscallParam
    fcntl(-1, F_SETLK, fresh);                                                // @SyscallParam
    epoll_ctl(-1, EPOLL_CTL_ADD, 0, (void *)fresh);                           // @SyscallParam
    execve("/dev/null/none", (char *[]){"none", fresh, NULL}, NULL);          // @SyscallParam
    struct sockaddr_in address;
    address.sin_family = AF_INET, address.sin_port = 0;
    bind(-1, (void *)&address, sizeof address); // @SyscallParam
    struct pollfd watch;
    watch.fd = pair[0];
    poll(&watch, 1, 0); // @SyscallParam

    recv(pair[1], fresh, 100, 0);
    BRANCH_ON(fresh[3]);
    BRANCH_ON(fresh[4]); // @UninitCondition
    read(-1, fresh + 8, 8);
    BRANCH_ON(fresh[8]); // @UninitCondition
    int length = 2;
    getsockopt(pair[0], SOL_SOCKET, SO_TYPE, fresh + 16, &length);
    BRANCH_ON(fresh[17]);
    BRANCH_ON(fresh[18]); // @UninitCondition
    free(fresh);
    free(small);
}
