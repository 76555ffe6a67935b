// build: gcc -O0 -g -w
// about: an index a few elements too far is caught although live blocks lie on both sides

#include <stdlib.h>

static volatile long sink;

int main(void)
{
    long *blocks[9];
    for (int i = 0; i < 9; i++)
        blocks[i] = calloc(2, sizeof(long));
    sink = blocks[4][6];  // @InvalidRead
    sink = blocks[4][9];  // @InvalidRead
    sink = blocks[4][-8]; // @InvalidRead
    for (int i = 0; i < 9; i++)
        free(blocks[i]);
}
