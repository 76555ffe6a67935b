// build: gcc -O1 -g -pthread
// about: setgid reaches every thread through the signal that libc keeps for itself

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static volatile int done;

static void *wait_until_done(void *unused)
{
    while (!done)
        usleep(100);
    return unused;
}

int main(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        pthread_create(&threads[i], NULL, wait_until_done, NULL);
        printf("%d\n", setgid(getgid()));
    }
    done = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}
