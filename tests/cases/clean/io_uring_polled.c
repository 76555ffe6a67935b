// build: gcc -O1 -g
// about: reads that the kernel's polling thread takes, and that are reaped, with no system call

#include <fcntl.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ENTRIES = 4, ROUNDS = 10, BYTES = 4 };

static struct io_uring_params setup = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 2000};

static _Atomic unsigned *word(char *queue, unsigned offset)
{
    return (_Atomic unsigned *)(queue + offset);
}

int main(int count, char **arguments)
{
    int ring = syscall(SYS_io_uring_setup, ENTRIES, &setup), fd = open(arguments[count - 1], O_RDONLY);
    if (ring < 0)
        return puts("io_uring is forbidden here") < 0;
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    char *results = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_CQ_RING);
    struct io_uring_sqe *entries =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    for (unsigned round = 0; round < ROUNDS; round++) {
        char *buffer = malloc(BYTES);
        unsigned slot = round % ENTRIES;
        entries[slot] = (struct io_uring_sqe){IORING_OP_READ, .fd = fd, .addr = (size_t)buffer, .len = BYTES};
        word(queue, setup.sq_off.array)[slot] = slot;
        *word(queue, setup.sq_off.tail) = round + 1;
        if (*word(queue, setup.sq_off.flags) & IORING_SQ_NEED_WAKEUP)
            syscall(SYS_io_uring_enter, ring, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0L);
        while (*word(results, setup.cq_off.tail) == round)
            sched_yield();
        *word(results, setup.cq_off.head) = round + 1;
        puts(memcmp(buffer, "\177ELF", BYTES) ? "other" : "ELF");
        free(buffer);
    }
}
