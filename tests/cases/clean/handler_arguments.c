// build: gcc -O1 -g
// about: a handler's arguments are defined, whatever the interrupted code had in those registers

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

static void handle(int number, siginfo_t *info, void *context)
{
    if (number == info->si_signo && ((ucontext_t *)context)->uc_mcontext.fpregs)
        puts("handled");
}

int main(void)
{
    volatile long *raw = malloc(8);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3" : : "D"(*raw), "S"(*raw), "d"(*raw), "a"(*raw) : "memory");
    free((void *)raw);
}
