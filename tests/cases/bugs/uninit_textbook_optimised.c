// build: gcc -O2 -g
// about: a branch that decides a store or a result is reported, though nothing uses that afterwards

#include <stdlib.h>

#define NOINLINE __attribute__((noipa))

int count;

NOINLINE static void tally(const int *p)
{
    if (*p > 0) // @UninitCondition
        count++;
}

NOINLINE static double weight(const double *p)
{
    if (*p > 0.5) // @UninitCondition
        return 1.0;
    return 2.5;
}

NOINLINE static const char *sign(const int *p)
{
    return *p < 0 ? "negative" : p[1] ? "more" : "zero"; // @UninitCondition
}

int main(void)
{
    void *raw = malloc(8);
    __asm__("" : "+r"(raw));
    tally(raw);
    weight(raw);
    sign(raw);
    free(raw);
}
