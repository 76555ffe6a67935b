// build: gcc -O2 -g -fno-builtin -pthread
// about: a storm of signals lands in calls, returns, indirect jumps, pushf, libc and copies of padding

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define NOINLINE __attribute__((noipa))

struct padded {
    char tag;
    long value;
};

static volatile int ticks;

static void on_tick(int sig)
{
    char scratch[200];
    memset(scratch, sig, sizeof scratch);
    ticks += scratch[7] == SIGALRM;
}

NOINLINE static struct padded twice(struct padded in)
{
    in.value *= 2;
    return in;
}

NOINLINE static long by_cases(long i, struct padded (*function)(struct padded))
{
    struct padded *cell = malloc(sizeof *cell);
    cell->tag = 1;
    cell->value = i;
    long result = function(*cell).value + (long)(__builtin_ia32_readeflags_u64() & 0x100);
    free(cell);
    static void *const cases[] = {&&even, &&odd};
    goto *cases[i & 1];
even:
    return result - 2 * i;
odd:
    return result - i - i + (long)strlen("");
}

int main(void)
{
    long wrong = 0;
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 150}, {0, 150}}, NULL);
    for (long i = 0; ticks < 300; i++)
        wrong += by_cases(i, twice) != 0;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld wrong\n", wrong);
}
