// build: gcc -O2 -g
// about: masks, pending sets and waits act alike for ordinary signals and for the fault signals

#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int calls, blocked_inside, other_blocked_inside;

static int is_blocked(int sig)
{
    sigset_t now;
    sigprocmask(SIG_BLOCK, NULL, &now);
    return sigismember(&now, sig);
}

static void handler(int sig)
{
    calls++;
    blocked_inside = is_blocked(sig);
    other_blocked_inside = is_blocked(SIGUSR2);
}

static void show(const char *what, int sig, int result)
{
    printf("  %s: %d %d, calls %d, inside %d %d, after %d %d\n", what, result, result < 0 ? errno : 0, calls,
           blocked_inside, other_blocked_inside, is_blocked(sig), is_blocked(SIGUSR2));
}

static void probe(int sig)
{
    sigset_t one, other, pending;
    sigemptyset(&one);
    sigaddset(&one, sig);
    sigemptyset(&other);
    sigaddset(&other, SIGUSR2);
    printf("signal %d\n", sig);
    sigaction(sig, &(struct sigaction){.sa_handler = handler}, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
    raise(sig);
    raise(sig);
    sigpending(&pending);
    show("pending", sig, sigismember(&pending, sig));
    show("sigsuspend", sig, sigsuspend(&other));
    raise(sig);
    show("ppoll", sig, ppoll(NULL, 0, NULL, &other));
    raise(sig);
    show("pselect", sig, pselect(0, NULL, NULL, NULL, NULL, &other));
    raise(sig);
    struct epoll_event event;
    show("epoll_pwait", sig, epoll_pwait(epoll_create1(0), &event, 1, -1, &other));
    kill(getpid(), sig);
    show("sigwaitinfo", sig, sigwaitinfo(&one, NULL));
    kill(getpid(), sig);
    struct signalfd_siginfo info = {0};
    read(signalfd(-1, &one, SFD_NONBLOCK), &info, sizeof info);
    show("signalfd", sig, info.ssi_signo);

    if (fork() == 0) {
        usleep(2000);
        kill(getppid(), sig);
        _exit(0);
    }
    show("undisturbed poll", sig, poll(NULL, 0, 15));
    wait(NULL);
    show("unblock", sig, sigprocmask(SIG_UNBLOCK, &one, NULL));

    struct sigaction once = {.sa_handler = handler, .sa_flags = SA_NODEFER | SA_RESETHAND};
    sigaction(sig, &once, NULL);
    raise(sig);
    sigaction(sig, &(struct sigaction){.sa_handler = SIG_IGN}, &once);
    show("reset", sig, once.sa_handler == SIG_DFL);
    show("ignored", sig, raise(sig));
}

int main(void)
{
    probe(SIGUSR1);
    probe(SIGSEGV);
    probe(SIGFPE);
    probe(SIGTRAP);
}
