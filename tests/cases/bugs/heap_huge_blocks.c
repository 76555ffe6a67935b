// build: gcc -O0 -g
// about: 100 GB of barely touched blocks keep their red zones, their undefined bytes and their pointers
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 400, SIZE = 256 << 20 };
static char *blocks[COUNT];
static volatile char sink;

int main(void)
{
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = i % 2 ? malloc(SIZE - 100) : calloc(1, SIZE - 100);
        *(void **)(blocks[i] + SIZE / 2) = malloc(10);
    }
    if (blocks[1][SIZE / 3] == 'x') // @UninitCondition
        sink = 1;
    if (blocks[2][SIZE / 3] == 'x')
        sink = 2;
    sink = blocks[3][SIZE - 100]; // @InvalidRead
    sink = blocks[4][-1];         // @InvalidRead

    char *moved = malloc(SIZE / 2);
    moved[SIZE / 4] = 'x';
    moved = realloc(moved, SIZE);
    printf("%c\n", moved[SIZE / 4]);
    if (moved[SIZE / 4 + 1] == 'x') // @UninitCondition
        sink = 3;
    free(moved);
}
