// build: gcc -O1 -g
// about: one hole and the unfilled end stay undefined in a huge block that is filled from the start

#include <stdlib.h>

static volatile int sink;

#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

int main(void)
{
    enum { WORDS = 80 << 17, FILLED = 20 << 17, HOLE = 9 << 17 };
    volatile long *block = malloc(WORDS * sizeof *block);
    for (long i = 0; i < FILLED; i++)
        if (i != HOLE)
            block[i] = i;
    for (long i = 1; i < FILLED; i += 4096)
        BRANCH_ON(block[i]);
    BRANCH_ON(block[HOLE]);               // @UninitCondition
    BRANCH_ON(block[FILLED]);             // @UninitCondition
    BRANCH_ON(block[FILLED + (2 << 17)]); // @UninitCondition
    block[5] = block[HOLE];
    BRANCH_ON(block[5]); // @UninitCondition
    free((void *)block);
}
