// build: gcc -O0 -g -w
// about: io_uring's submissions are checked, and a short read defines only its result

#include <linux/io_uring.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static volatile int sink;

// The volatile store makes the compiler emit a conditional jump.
#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static struct io_uring_params setup;
static struct io_uring_sqe *entries;
static char *queue;

static void push(int opcode, int fd, void *address, unsigned length)
{
    unsigned *tail = (unsigned *)(queue + setup.sq_off.tail);
    entries[*tail] =
        (struct io_uring_sqe){opcode, .fd = fd, .addr = (size_t)address, .len = length, .off = -1};
    ((unsigned *)(queue + setup.sq_off.array))[*tail] = *tail;
    __atomic_add_fetch(tail, 1, __ATOMIC_RELEASE);
}

// Where a sandbox forbids io_uring, the plain call stands in for it.
#define RUN(opcode, call, fd, address, length, wait)                                                         \
    (ring < 0 ? call(fd, address, length)                                                                    \
              : (push(opcode, fd, address, length),                                                          \
                 syscall(SYS_io_uring_enter, ring, 1, wait, IORING_ENTER_GETEVENTS, NULL, 0L)))

int main(void)
{
    int ring = syscall(SYS_io_uring_setup, 8, &setup), fds[2];
    queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    entries = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    pipe(fds);
    char *buffer = malloc(64);
    RUN(IORING_OP_WRITE, write, fds[1], buffer, 6, 1); // @SyscallParam
    struct iovec parts[] = {{buffer, 4}, {buffer + 16, 16}};
    RUN(IORING_OP_READV, readv, fds[0], parts, 2, 2);
    BRANCH_ON(buffer[3]);
    BRANCH_ON(buffer[17]);
    BRANCH_ON(buffer[18]); // @UninitCondition
    if (ring >= 0) {
        RUN(IORING_OP_READ, read, fds[0], buffer + 32, 8, 0);
        write(fds[1], "late", 4);
        syscall(SYS_io_uring_enter, ring, 0, 3, IORING_ENTER_GETEVENTS, NULL, 0L);
        BRANCH_ON(buffer[35]);
    }
    free(buffer);
}
