// build: gcc -O2 -g -pthread
// about: real-time signals keep their order and values, whether they were blocked or sent to a busy thread

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 500 };

static volatile int received, out_of_order, log_length, log_of[8];

static void count(int sig, siginfo_t *info, void *context)
{
    out_of_order += info->si_value.sival_int != received++ || info->si_code != SI_QUEUE;
}

static void record(int sig, siginfo_t *info, void *context)
{
    log_of[log_length++] = info->si_value.sival_int;
}

static void *spin(void *unused)
{
    while (received < COUNT)
        ;
    return unused;
}

int main(void)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    for (int sig = SIGRTMIN + 1; sig <= SIGRTMIN + 2; sig++)
        sigaction(sig, &(struct sigaction){.sa_sigaction = record, .sa_flags = SA_SIGINFO}, NULL);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int i = 0; i < 6; i++)
        sigqueue(getpid(), SIGRTMIN + 2 - i % 2, (union sigval){i});
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int i = 0; i < log_length; i++)
        printf("%d ", log_of[i]);

    sigaction(SIGRTMAX, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
    for (int i = 0; i < COUNT; i++)
        pthread_sigqueue(thread, SIGRTMAX, (union sigval){i});
    pthread_join(thread, NULL);
    printf("received %d, out of order %d\n", received, out_of_order);
}
