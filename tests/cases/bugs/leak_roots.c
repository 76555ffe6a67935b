// build: gcc -O0 -g -pthread
// about: what is a root: a waiting thread's stack and a moved mapping are; a dead stack or a freed block is not
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sem_t holding;
static char unaligned[16] __attribute__((aligned(8)));
void **recycled;

static void *hold(void *unused)
{
    void *volatile held = malloc(11);
    sem_post(&holding);
    pause();
    return held ? unused : NULL;
}

static void *drop(void *unused)
{
    void *volatile dropped = malloc(12); // @Leak_DefinitelyLost
    return dropped ? unused : NULL;
}

static void hide_pointers(void)
{
    void *odd = malloc(13); // @Leak_DefinitelyLost
    memcpy(unaligned + 1, &odd, sizeof odd);
    recycled = malloc(64);
    recycled[4] = malloc(14); // @Leak_DefinitelyLost
    free(recycled);

    void **mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapped[1] = malloc(15);
    mapped = mremap(mapped, 4096, 1 << 30, MREMAP_MAYMOVE);
    mprotect(mapped, 4096, PROT_READ);

    /* Reading this one past its first page would raise SIGBUS. */
    FILE *file = tmpfile();
    ftruncate(fileno(file), 100);
    mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    fclose(file);
}

int main(void)
{
    static char holder_stack[1 << 17];
    pthread_t holder, dropper;
    pthread_attr_t attributes;
    sem_init(&holding, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, holder_stack, sizeof holder_stack);
    pthread_create(&holder, &attributes, hold, NULL);
    sem_wait(&holding);
    pthread_create(&dropper, NULL, drop, NULL);
    pthread_join(dropper, NULL);
    hide_pointers();
}
