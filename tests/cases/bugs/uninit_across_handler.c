// build: gcc -O0 -g
// about: a register stays undefined across a signal handler unless the handler sets it
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

static sigjmp_buf back;
static volatile int sink;

static void set_r13(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (registers[REG_R12] == 5)
        sink = number + info->si_code;
    registers[REG_R13] = ~registers[REG_R13];
}

static void leave(int number)
{
    siglongjmp(back, number);
}

static void abandon_handlers(int depth)
{
    if (depth)
        abandon_handlers(depth - 1);
    if (!sigsetjmp(back, 1))
        raise(SIGUSR1);
}

int main(void)
{
    signal(SIGUSR1, leave);
    abandon_handlers(40);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = set_r13, .sa_flags = SA_SIGINFO}, NULL);
    long *values = malloc(2 * sizeof *values);
    __asm__ volatile("mov (%0), %%r12; mov 8(%0), %%r13; int3; mov %%r12, (%0); mov %%r13, 8(%0)"
                     :
                     : "r"(values)
                     : "r12", "r13", "memory");
    if (values[0] == 77) // @UninitCondition
        sink = 1;
    if (values[1] == 77)
        sink = 2;
    free(values);
}
