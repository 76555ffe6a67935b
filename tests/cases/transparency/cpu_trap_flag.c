// build: gcc -O2 -g
// about: the trap flag stops after each instruction, through calls, branches, rep and the popf that clears it

#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

void traced(char *buffer);
__asm__(".pushsection .text\n"
        "traced: pushfq\n"
        "orl $0x100, (%rsp)\n"
        "popfq\n"
        "nop\n"
        "mov $3, %ecx\n"
        "xor %eax, %eax\n"
        "rep stosb\n"
        "cmp $0, %ecx\n"
        "mov -1(%rdi), %al\n"
        "je 1f\n"
        "ud2\n"
        "1: call 2f\n"
        "lea 2f(%rip), %rdx\n"
        "call *%rdx\n"
        "pushfq\n"
        "mov (%rsp), %rcx\n"
        "and $0x100, %ecx\n"
        "andl $~0x100, (%rsp)\n"
        "popfq\n"
        "2: ret\n"
        ".popsection");

static struct {
    long offset, rcx, trap_flag, code;
} steps[64];
static int count;

static void on_trap(int sig, siginfo_t *info, void *context)
{
    (void)sig;
    const greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    long offset = regs[REG_RIP] - (long)traced;
    /* How often rep stops before it is done differs between processors. */
    if (count && (steps[count - 1].offset == offset || count == 64))
        return;
    steps[count].offset = offset;
    steps[count].rcx = count ? regs[REG_RCX] : 0;
    steps[count].trap_flag = regs[REG_EFL] >> 8 & 1;
    steps[count++].code = info->si_code + ((long)info->si_addr != regs[REG_RIP]);
}

int main(void)
{
    char buffer[4];
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    traced(buffer);
    traced(buffer);
    for (int i = 0; i < count; i++)
        printf("%ld: rcx %ld, flag %ld, code %ld\n", steps[i].offset,
               i && steps[i].offset > 12 ? steps[i].rcx : 0, steps[i].trap_flag, steps[i].code);
}
