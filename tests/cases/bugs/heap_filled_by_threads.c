// build: gcc -O1 -g -pthread
// about: a hole stays undefined, and nothing else, in a huge block whose parts are filled by threads at once

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, PART = (10 << 17) + 1000, HOLE = 2 * PART + (5 << 17) };

static volatile long *block;
static volatile int sink;

#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static void *fill(void *part)
{
    for (long i = (long)part * PART; i < ((long)part + 1) * PART; i++)
        if (i != HOLE)
            block[i] = i;
    return NULL;
}

int main(void)
{
    block = malloc(sizeof *block * THREADS * PART);
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, fill, (void *)i);
    for (long i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (long i = 0; i < THREADS * PART; i++)
        if (i != HOLE)
            BRANCH_ON(block[i]);
    BRANCH_ON(block[HOLE]); // @UninitCondition
    free((void *)block);
}
