// build: gcc -O1 -g
// about: CLONE_VFORK suspends the parent also when the child has memory of its own

#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
    volatile int *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    volatile int own = 0;
    if (syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0) == 0) {
        usleep(30000);
        *shared = own = 1;
        _exit(0);
    }
    printf("%d %d\n", *shared, own);
    wait(NULL);
}
