// build: gcc -O1 -g -pthread
// flags: --trace-children=yes
// about: exec of /proc/self/exe from a thread keeps argv[0], the mask, pending and ignored signals

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void *replace(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &set, NULL);
    raise(SIGBUS);
    raise(SIGUSR1);
    execle("/proc/self/exe", "-other name", "second", NULL, (char *[]){"LD_BIND_NOW=1", "A=b", NULL});
    return unused;
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        signal(SIGFPE, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
        printf("missing %d\n", execl("/no/such", "x", NULL) ? errno : 0);
        printf("directory %d\n", execl("/", "x", NULL) ? errno : 0);
        fflush(stdout);
        pthread_create(&(pthread_t){0}, NULL, replace, NULL);
        for (;;)
            ;
    }
    sigset_t blocked, pending;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    printf("%s %s\n", argv[0], argv[1]);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    for (int sig = 1; sig < 32; sig++)
        printf("%d%d ", sigismember(&blocked, sig), sigismember(&pending, sig));
    printf("ignored %d %d\n", signal(SIGFPE, SIG_DFL) == SIG_IGN, signal(SIGHUP, SIG_DFL) == SIG_IGN);
}
