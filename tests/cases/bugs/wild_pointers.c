// build: gcc -O1 -g -w
// about: wild addresses of every range fault at the guest's own address, and are reported

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static sigjmp_buf escape;
static volatile long sink;

static void on_fault(int sig, siginfo_t *info, void *context)
{
    printf("signal %d, code %d, address %p\n", sig, info->si_code, info->si_addr);
    siglongjmp(escape, 1);
}

int main(void)
{
    static const unsigned long addresses[] = {
        0,
        8,
        0x3ffffffff00,
        0x100000000008,
        0x1001005a7100,
        0x1000c0000000,
        0x250000000000,
        0x3004002d4000,
        0x700000000000,
        0x4141414141414141,
        0xffff800000000000,
        -0x40527000L,
        -8L,
    };
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    for (volatile int i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        if (!sigsetjmp(escape, 1))
            sink = *(volatile long *)addresses[i]; // @InvalidRead
        if (!sigsetjmp(escape, 1))
            *(volatile long *)addresses[i] = 1; // @InvalidWrite
    }
}
