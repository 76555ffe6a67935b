// build: gcc -O0 -g
// about: a branch whose arms only set a register is reported where it is, once that register is put to use

#include <stdlib.h>

static volatile int sink;
static volatile double real_sink;

static int is_set(const int *p)
{
    if (*p) // @UninitCondition
        return 1;
    return 0;
}

static int both(const int *p)
{
    return p[0] && p[1]; // @UninitCondition
}

static double pick(const int *p)
{
    return *p > 1 ? 2.0 : 3.0; // @UninitCondition
}

static void take(const char *text)
{
    sink = *text;
}

int main(void)
{
    int *raw = malloc(8);
    sink = is_set(raw);
    sink = both(raw);
    real_sink = pick(raw);
    take(*raw ? "yes" : "no"); // @UninitCondition
    free(raw);
}
