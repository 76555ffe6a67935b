// build: gcc -O2 -g -pthread
// flags: --show-leak-kinds=definite
// about: a robust mutex is recovered when its thread exits and when its process is killed; main exits first

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t *mutex;
static pthread_t first;

static void *take(void *unused)
{
    pthread_mutex_lock(mutex);
    return unused;
}

static void recover(const char *from)
{
    printf("%s: %d\n", from, pthread_mutex_lock(mutex) == EOWNERDEAD);
    pthread_mutex_consistent(mutex);
    pthread_mutex_unlock(mutex);
}

static void *outlive(void *unused)
{
    pthread_join(first, NULL);
    recover("main");
    exit(5);
}

int main(void)
{
    mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);

    if (fork() == 0) {
        take(NULL);
        raise(SIGKILL);
    }
    wait(NULL);
    recover("process");
    pthread_t thread;
    pthread_create(&thread, NULL, take, NULL);
    pthread_join(thread, NULL);
    recover("thread");
    first = pthread_self();
    take(NULL);
    pthread_create(&thread, NULL, outlive, NULL);
    pthread_exit(NULL);
}
