// build: gcc -O1 -g -pthread
// flags: --child-silent-after-fork=yes
// about: threads that fork, spawn and make threads all at once, under a timer, do not disturb each other

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 25 };

static _Atomic int clean_ends;

static void tick(int sig)
{
}

static void *allocate(void *unused)
{
    void *volatile block = malloc(30);
    free(block);
    return unused;
}

static void *work(void *kind)
{
    char *command[] = {"/bin/true", NULL};
    for (int round = 0; round < ROUNDS; round++) {
        pid_t child = 0;
        int status = 0;
        pthread_t thread;
        if (kind == (void *)0) {
            posix_spawn(&child, command[0], NULL, NULL, command, command + 1);
        } else if (kind == (void *)1 && (child = fork()) == 0) {
            allocate(NULL);
            execv(command[0], command);
        } else {
            pthread_create(&thread, NULL, allocate, NULL);
            pthread_join(thread, NULL);
        }
        if (child)
            waitpid(child, &status, 0);
        clean_ends += status == 0;
    }
    return NULL;
}

int main(void)
{
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i % 3));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d clean ends\n", clean_ends);
}
