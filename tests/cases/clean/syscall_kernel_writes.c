// build: gcc -O1 -g -w
// about: with the kernel as the oracle, every byte that a system call changes is defined afterwards

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAKE_UNDEFINED = 0x4d430001, MAKE_DEFINED, GET_BITS = 0x4d430008, PATTERN = 0xa5, SIZE = 8192 };

static void request(uintptr_t code, const void *first, uintptr_t second, uintptr_t third)
{
    volatile uintptr_t words[6] = {code, (uintptr_t)first, second, third};
    uintptr_t answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
}

static _Alignas(64) unsigned char out[SIZE], bits[SIZE];
#define A out
#define B (out + 5000)
#define C (out + 7000)

static void verify(const char *call)
{
    request(GET_BITS, out, (uintptr_t)bits, SIZE);
    request(MAKE_DEFINED, out, SIZE, 0);
    for (int i = 0; i < SIZE; i++)
        if (out[i] != PATTERN && bits[i]) {
            printf("%s leaves byte %d undefined\n", call, i);
            break;
        }
    memset(out, PATTERN, SIZE);
    request(MAKE_UNDEFINED, out, SIZE, 0);
}

#define TRY(name, ...) (syscall(SYS_##name, __VA_ARGS__), verify(#name "(" #__VA_ARGS__ ")"))
#define LENGTH(n) (&(socklen_t){n})

static void files(void)
{
    int fd = open("/proc/self/exe", O_RDONLY);
    struct iovec parts[] = {{A, 3}, {NULL, 0}, {B, 100}};
    TRY(pread64, fd, A, 100L, 1L);
    TRY(readv, fd, parts, 3L);
    TRY(preadv2, fd, parts, 3L, 0L, 0L, 0);
    TRY(stat, "/", A);
    TRY(fstat, fd, A);
    TRY(newfstatat, fd, "", A, AT_EMPTY_PATH);
    TRY(statx, AT_FDCWD, "/", 0, 0xfff, A);
    TRY(fstatfs, fd, A);
    TRY(getcwd, A, 1000L);
    TRY(readlink, "/proc/self/cwd", A, 1000);
    TRY(listxattr, "/", A, 1000L);
    TRY(getdents, open("/", O_RDONLY), A, 1000);
    TRY(pipe2, A, 0);
    TRY(fcntl, fd, F_GETOWN_EX, A);
    TRY(ioctl, fd, FIONREAD, A);
    TRY(ioctl, fd, FIOQSIZE, A);
    *(unsigned *)A = 128;
    TRY(name_to_handle_at, AT_FDCWD, "/", A, B, 0);
    int terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY);
    TRY(ioctl, terminal, TCGETS, A);
    TRY(ioctl, terminal, TCGETA, A);
    TRY(ioctl, terminal, TIOCGWINSZ, A);
    TRY(ioctl, terminal, TIOCGPTN, A);

    aio_context_t context = 0;
    struct iocb read = {.aio_fildes = fd, .aio_buf = (uintptr_t)B, .aio_nbytes = 64}, *list = &read;
    if (syscall(SYS_io_setup, 1, &context) == 0 && syscall(SYS_io_submit, context, 1L, &list) == 1)
        TRY(io_getevents, context, 1L, 1L, A, NULL);
}

static void sockets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), on = 1;
    bind(fd, (void *)&address, sizeof address);
    getsockname(fd, (void *)&address, LENGTH(sizeof address));
    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMP, &on, sizeof on);
    for (int i = 0; i < 4; i++)
        sendto(fd, "datagram", 8, 0, (void *)&address, sizeof address);
    TRY(getsockname, fd, A, LENGTH(100));
    TRY(getsockopt, socket(AF_INET, SOCK_STREAM, 0), SOL_TCP, TCP_INFO, A, LENGTH(1000));
    struct pollfd *watch = (void *)A;
    watch->fd = fd, watch->events = POLLIN;
    TRY(poll, watch, 1, 1000);
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN});
    TRY(epoll_pwait, set, A, 4, 0, NULL, 8L);
    TRY(recvfrom, fd, A, 100L, 0, B, LENGTH(100));
    struct iovec part = {A, 100}, other = {A + 100, 100};
    struct msghdr message = {B, 100, &part, 1, C, 200};
    TRY(recvmsg, fd, &message, 0);
    struct mmsghdr *messages = (void *)(A + 1000);
    messages[0].msg_hdr = (struct msghdr){B, 100, &part, 1, C, 200};
    messages[1].msg_hdr = (struct msghdr){B + 100, 100, &other, 1, C + 200, 200};
    TRY(recvmmsg, fd, messages, 2, 0, NULL);
    TRY(socketpair, AF_UNIX, SOCK_STREAM, 0, A);
    struct ifconf interfaces = {1000, {(char *)A}};
    TRY(ioctl, fd, SIOCGIFCONF, &interfaces);
    static const long queries[] = {SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFHWADDR, SIOCGIFMTU};
    for (int i = 0; i < sizeof queries / sizeof *queries; i++) {
        strcpy((char *)A, "lo");
        TRY(ioctl, fd, queries[i], A);
    }
}

static void on_alarm(int signal)
{
}

static void process(void)
{
    TRY(uname, A);
    TRY(sysinfo, A);
    TRY(times, A);
    TRY(getrusage, 0, A);
    TRY(prlimit64, 0, 0, NULL, A);
    TRY(getresuid, A, B, C);
    TRY(getgroups, 100, A);
    TRY(capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, A);
    TRY(prctl, PR_GET_NAME, A);
    TRY(prctl, PR_GET_PDEATHSIG, A);
    TRY(arch_prctl, 0x1003, A);
    TRY(get_robust_list, 0, A, B);
    TRY(sched_getaffinity, 0, 1024, A);
    TRY(sched_getattr, 0, A, 56, 0);
    TRY(sched_rr_get_interval, 0, A);
    TRY(getcpu, A, B, NULL);
    TRY(get_mempolicy, A, B, 1025L, NULL, 0L);
    TRY(mincore, (uintptr_t)bits & -4096, 4097L, A);
    TRY(process_vm_readv, getpid(), &(struct iovec){A, 5}, 1L, &(struct iovec){"words", 5}, 1L, 0L);
    TRY(rt_sigaction, SIGINT, NULL, A, 8L);
    TRY(rt_sigprocmask, SIG_BLOCK, &(long){1L << (SIGUSR1 - 1)}, A, 8L);
    raise(SIGUSR1);
    TRY(rt_sigpending, A, 8L);
    TRY(rt_sigtimedwait, &(long){1L << (SIGUSR1 - 1)}, A, NULL, 8L);
    TRY(sigaltstack, NULL, A);
    TRY(gettimeofday, A, B);
    TRY(getitimer, ITIMER_REAL, A);
    TRY(timer_create, CLOCK_REALTIME, NULL, A);
    *(int *)A = 0;
    TRY(adjtimex, A);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    TRY(nanosleep, &(struct timespec){10}, A);
    TRY(clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){10}, A);
    TRY(setitimer, ITIMER_REAL, &(struct itimerval){0}, A);
    for (int i = 0; i < 2; i++)
        if (fork() == 0)
            execl("/bin/true", "true", NULL), _exit(1);
    TRY(wait4, -1, A, 0, B);
    TRY(waitid, P_ALL, 0, A, WEXITED, B);
}

static void system_v(void)
{
    int semaphores = semget(IPC_PRIVATE, 5, 0600), queue = msgget(IPC_PRIVATE, 0600);
    int segment = shmget(IPC_PRIVATE, 4096, 0600);
    TRY(semctl, semaphores, 0, GETALL, A);
    TRY(semctl, semaphores, 0, IPC_STAT, A);
    TRY(semctl, 0, 0, SEM_INFO, A);
    TRY(shmctl, segment, IPC_STAT, A);
    TRY(shmctl, 0, IPC_INFO, A);
    TRY(shmctl, 0, SHM_INFO, A);
    msgsnd(queue, (long[]){1, 2}, 8, 0);
    TRY(msgrcv, queue, A, 100L, 0L, IPC_NOWAIT);
    TRY(msgctl, queue, IPC_STAT, A);
    TRY(msgctl, 0, MSG_INFO, A);
    semctl(semaphores, 0, IPC_RMID);
    shmctl(segment, IPC_RMID, NULL);
    msgctl(queue, IPC_RMID, NULL);
}

int main(void)
{
    verify("nothing");
    files();
    sockets();
    process();
    system_v();
}
