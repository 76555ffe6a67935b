// build: gcc -O0 -g -pthread
// about: a thread uses a local of a function that has returned, while that function's thread waits

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static sem_t done;
static volatile long *volatile escaped, *live;
static volatile int sink;

static void leak_local(void)
{
    volatile long local[256] = {0};
    escaped = local;
}

/* It runs on the frames that were closed to the other thread. */
static void on_signal(int number)
{
    volatile char room[3000];
    char copy = room[0] = (char)number;
    copy = room[2999];
    (void)copy;
}

static int main_thread_waits(void)
{
    char state = 0;
    FILE *file = fopen("/proc/self/stat", "r");
    fscanf(file, "%*d %*s %c", &state);
    fclose(file);
    return state == 'S';
}

static void *user(void *owner)
{
    for (int seen = 0; seen < 5; usleep(10000))
        seen = escaped && main_thread_waits() ? seen + 1 : 0;
    sink = *live == 7;
    *escaped = 1;         // @InvalidWrite
    sink = (int)*escaped; // @InvalidRead
    pthread_kill(*(pthread_t *)owner, SIGUSR1);
    usleep(10000);
    sem_post(&done);
    return NULL;
}

int main(void)
{
    volatile long own = 7;
    live = &own;
    signal(SIGUSR1, on_signal);
    sem_init(&done, 0, 0);
    pthread_t self = pthread_self(), other;
    pthread_create(&other, NULL, user, &self);
    sem_trywait(&done);
    leak_local();
    sem_wait(&done);
    pthread_join(other, NULL);
}
