// build: gcc -O2 -g
// about: live data survives in the red zone, and under coroutines whose stacks are local arrays

#include <stdio.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noipa))

NOINLINE void helper(void)
{
}

long steps_over(long), restores_from_register(long), restores_late(long);
__asm__(".pushsection .text\n"
        "steps_over: mov %rdi, -16(%rsp)\n"
        "lea -128(%rsp), %rsp\n"
        "call helper\n"
        "lea 128(%rsp), %rsp\n"
        "jmp 1f\n"
        "1: mov -16(%rsp), %rax\n"
        "ret\n"
        "restores_from_register: mov %rdi, -16(%rsp)\n"
        "mov %rsp, %rsi\n"
        "sub $128, %rsp\n"
        "and $-16, %rsp\n"
        "call helper\n"
        "mov %rsi, %rsp\n"
        "jmp 1b\n"
        "restores_late: sub $24, %rsp\n"
        "mov %rdi, 8(%rsp)\n"
        "add $24, %rsp\n"
        "mov -16(%rsp), %rax\n"
        "ret\n"
        ".popsection");

static ucontext_t home, first, second;
static volatile long *shared;

static void run(ucontext_t *self, ucontext_t *next)
{
    volatile long mine[8];
    for (int i = 0; i < 8; i++) {
        mine[i] = shared[i] = i;
        swapcontext(self, next);
        printf("%ld ", mine[i] + shared[i]);
    }
}

static void run_first(void)
{
    run(&first, &second);
}

static void run_second(void)
{
    run(&second, &home);
}

NOINLINE static void schedule(void)
{
    volatile long below[8], kept = 5;
    shared = below;
    for (int i = 0; i < 8; i++)
        swapcontext(&home, &first);
    printf("%ld\n", kept + below[7]);
}

int main(void)
{
    printf("%ld %ld %ld\n", steps_over(1), restores_from_register(2), restores_late(3));
    char stacks[2][32768];
    getcontext(&first);
    getcontext(&second);
    first.uc_stack = (stack_t){.ss_sp = stacks[0], .ss_size = sizeof stacks[0]};
    second.uc_stack = (stack_t){.ss_sp = stacks[1], .ss_size = sizeof stacks[1]};
    makecontext(&first, run_first, 0);
    makecontext(&second, run_second, 0);
    schedule();
}
