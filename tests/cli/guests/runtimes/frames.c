#include <stdlib.h>

void overflow(void)
{
    char *block = malloc(4);
    block[4] = 1;
    free(block);
}

void call_back(void (*listener)(void))
{
    listener(); // @listener
}
