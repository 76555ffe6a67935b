// build: gcc -O1 -g
// about: sigaltstack's rules, nested handlers, and SS_AUTODISARM

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1 << 17 };

static char *memory;

static void show(const char *when)
{
    stack_t now;
    sigaltstack(NULL, &now);
    printf("%s: flags %#x, size %zu, on it %d\n", when, now.ss_flags, now.ss_size,
           (char *)&now > memory && (char *)&now < memory + SIZE);
}

static void inner(int sig)
{
    show("inner");
}

static void outer(int sig, siginfo_t *info, void *context)
{
    stack_t *saved = &((ucontext_t *)context)->uc_stack;
    printf("saved: flags %#x, size %zu\n", saved->ss_flags, saved->ss_size);
    show("outer");
    raise(SIGUSR2);
    printf("disable %d\n", sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) ? errno : 0);
}

int main(void)
{
    memory = malloc(SIZE);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = outer, .sa_flags = SA_ONSTACK | SA_SIGINFO}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner, .sa_flags = SA_ONSTACK}, NULL);
    show("at first");
    printf("small %d\n", sigaltstack(&(stack_t){memory, 0, 100}, NULL) ? errno : 0);
    printf("bad flags %d\n", sigaltstack(&(stack_t){memory, 77, SIZE}, NULL) ? errno : 0);
    for (unsigned autodisarm = 0; autodisarm < 2; autodisarm++) {
        sigaltstack(&(stack_t){memory, autodisarm << 31, SIZE}, NULL);
        raise(SIGUSR1);
        show("after");
    }
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(memory);
}
