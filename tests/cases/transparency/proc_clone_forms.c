// build: gcc -O1 -g
// flags: --child-silent-after-fork=yes
// about: clone with shared memory, with a pidfd, with no exit signal and with a tid to clear

#define _GNU_SOURCE
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char stack[1 << 16];
static volatile int shared;
static volatile pid_t parent_word, child_word;

static int child(void *value)
{
    shared = (long)value;
    signal(SIGUSR1, SIG_IGN);
    return 3;
}

static void try(const char *name, int flags)
{
    static long round;
    parent_word = 0;
    child_word = -1;
    pid_t pid = clone(child, stack + sizeof stack, flags, (void *)++round, &parent_word, NULL, &child_word);
    if (flags & CLONE_CHILD_CLEARTID)
        for (pid_t seen; (seen = child_word);)
            syscall(SYS_futex, &child_word, FUTEX_WAIT, seen, NULL);
    int status;
    int reaped = waitpid(pid, &status, __WALL) == pid;
    printf("%s: reaped %d, status %#x, shared %d, word %d, handler changed %d\n", name, reaped, status,
           shared, parent_word == pid ? -1 : parent_word, signal(SIGUSR1, SIG_DFL) != SIG_DFL);
}

int main(void)
{
    setbuf(stdout, NULL);
    try("copy", SIGCHLD);
    try("no signal", 0);
    try("pidfd", CLONE_PIDFD | SIGCHLD);
    try("copy and wait", CLONE_VFORK | SIGCHLD);
    try("vfork", CLONE_VM | CLONE_VFORK | SIGCHLD);
    try("memory", CLONE_VM | CLONE_PARENT_SETTID | SIGCHLD);
    try("cleared", CLONE_VM | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID);
    try("handlers", CLONE_VM | CLONE_SIGHAND | CLONE_FILES | SIGCHLD);
    printf("invalid %d\n", clone(child, stack + sizeof stack, CLONE_THREAD, NULL));
}
