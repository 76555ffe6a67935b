// build: gcc -O1 -g
// about: a load that chooses between two constants is like a cmov, and any wider choice is reported

#include <stdlib.h>

static const double table[] = {9, 1, 5, 7};
static volatile double sink;

int main(void)
{
    volatile long *raw = malloc(8);
    sink = table[*raw > 3];
    if (sink > 4) // @UninitCondition
        sink = 0;
    sink = table[*raw & 3]; // @UninitValue
    free((void *)raw);
}
