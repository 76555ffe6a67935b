// build: gcc -O0 -g -w -pthread
// about: undefined locals in a frame of megabytes, past a raised stack limit, and on a switched stack

#include <stdlib.h>
#include <sys/resource.h>
#include <ucontext.h>

static volatile int sink;

#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static void huge_frame(int round)
{
    volatile char bytes[20 << 20];
    if (round == 0)
        BRANCH_ON(bytes[5000]); // @UninitCondition
    if (round == 1)
        BRANCH_ON(bytes[5000]); // @UninitCondition
    bytes[5000] = 1;
    BRANCH_ON(bytes[5000]);
}

static ucontext_t home, other;

static void inner(void)
{
    volatile int local;
    swapcontext(&other, &home);
    BRANCH_ON(local);
}

static void outer(void)
{
    inner(); // @UninitCondition
}

int main(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 64 << 20;
    setrlimit(RLIMIT_STACK, &limit);
    huge_frame(0);
    huge_frame(1);

    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = malloc(65536), .ss_size = 65536};
    other.uc_link = &home;
    makecontext(&other, outer, 0);
    swapcontext(&home, &other);
    swapcontext(&home, &other);
    free(other.uc_stack.ss_sp);
}
