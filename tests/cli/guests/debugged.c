/* A threaded program for gdb to stop, question and change. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    struct node *next;
    long value;
};

int counter, table[40], never[2];
char text[16];
volatile sig_atomic_t handled, spinning = 1;
__thread int own = 7;
struct node *kept;
static volatile int sleeper_id;
static pthread_barrier_t ready;

int twice(int number)
{
    return 2 * number;
}

double scale(double number)
{
    return number * 1.5; // @scale
}

static void on_signal(int number)
{
    handled = number;
}

static void *sleeper(void *unused)
{
    long double held = 2.5L;
    char byte;
    pthread_setname_np(pthread_self(), "sleeper");
    own = 8;
    __asm__ volatile("fldt %0" : : "m"(held));
    pthread_barrier_wait(&ready);
    sleeper_id = gettid();
    read(never[0], &byte, 1);
    return unused;
}

static int is_asleep(void)
{
    char path[64], line[256] = "";
    sprintf(path, "/proc/self/task/%d/stat", sleeper_id);
    int fd = open(path, O_RDONLY);
    read(fd, line, sizeof line - 1);
    close(fd);
    return strstr(line, ") S ") != NULL;
}

static void *spinner(void *unused)
{
    pthread_setname_np(pthread_self(), "spinner");
    pthread_barrier_wait(&ready);
    while (spinning)
        for (volatile int i = usleep(1000); i < 1000; i++)
            continue;
    return unused;
}

static void lose_list(void)
{
    struct node *head = malloc(sizeof *head); // @head
    head->next = calloc(1, sizeof *head);
}

static void make_errors(void)
{
    char *block = malloc(10); // @block
    block[1] = 0x41;
    block[10] = 1; // @overrun
    if (block[0])  // @undefined
        counter += 0;
    free(block);
    free(block); // @double-free
}

static void work(void)
{
    counter = 1; // @work
    counter += twice(3);
    table[33] = counter;
    strcpy(text, getenv("PATH") ? "copied" : "other");
    printf("scaled %.1f\n", scale(2.0)); // @print
}

int main(int argc, char **argv)
{
    pthread_t threads[2];
    pipe(never);
    signal(SIGUSR1, on_signal);
    pthread_barrier_init(&ready, NULL, 3);
    pthread_create(&threads[0], NULL, sleeper, NULL);
    pthread_create(&threads[1], NULL, spinner, NULL);
    pthread_barrier_wait(&ready);
    while (!sleeper_id || !is_asleep())
        sched_yield();
    kept = calloc(1, sizeof *kept);
    lose_list();
    work();
    if (argc > 1 && !strcmp(argv[1], "errors"))
        make_errors();
    raise(SIGUSR1);
    double (*difference)(double, double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "fdim");
    counter += difference(3, 2);
    spinning = 0;
    pthread_join(threads[1], NULL);
    printf("counter %d handled %d\n", counter, handled); // @last
    fflush(stdout);
    for (char byte; argc > 1 && !strcmp(argv[1], "wait") && read(0, &byte, 1) == 1;
         puts("lost"), fflush(stdout))
        lose_list();
    return counter;
}
