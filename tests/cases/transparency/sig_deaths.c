// build: gcc -O1 -g -pthread
// flags: --child-silent-after-fork=yes
// about: each way to die ends the process by the right signal

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void nothing(int sig)
{
}

static void reraise(int sig)
{
    signal(sig, SIG_DFL);
    raise(sig);
}

static void *terminate(void *unused)
{
    kill(getpid(), SIGTERM);
    _exit(9);
}

static int recurse(int depth)
{
    volatile char pad[500];
    pad[0] = depth;
    return depth < 0 ? 0 : recurse(depth + 1) + pad[0];
}

static void die(int way)
{
    sigset_t all;
    sigfillset(&all);
    int ends[2];
    switch (way) {
    case 0:
        abort();
    case 1:
        signal(SIGILL, nothing);
        sigprocmask(SIG_BLOCK, &all, NULL);
        __builtin_trap();
    case 2:
        signal(SIGILL, SIG_IGN);
        __builtin_trap();
    case 3:
        signal(SIGILL, reraise);
        __builtin_trap();
    case 4:
        pthread_create(&(pthread_t){0}, NULL, terminate, NULL);
        pause();
    case 5:
        pipe(ends);
        close(ends[0]);
        write(ends[1], "x", 1);
    case 6:
        ualarm(1000, 0);
        for (;;)
            ;
    case 7:
        setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
        signal(SIGSEGV, nothing);
        recurse(0);
    case 8:
        raise(SIGRTMAX);
    case 9:
        raise(SIGTSTP);
        raise(SIGSTOP);
        raise(SIGWINCH);
    }
}

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int way = 0; way < 10; way++) {
        pid_t child = fork();
        if (child == 0) {
            die(way);
            _exit(7);
        }
        int status;
        while (waitpid(child, &status, WUNTRACED) > 0 && WIFSTOPPED(status))
            kill(child, SIGCONT);
        printf("way %d: status %#x\n", way, status & ~WCOREFLAG);
    }
}
