// build: gcc -O0 -g -pthread
// about: deep locals are undefined among hundreds of threads and thousands of coroutines, and on reused stacks
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { THREADS = 300, COROUTINES = 6000, STACK_BYTES = 128 << 10, GUARD_BYTES = 4096, DEEP = 20000 };

static volatile int sink;
static pthread_barrier_t all_started;

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&all_started);
    return unused;
}

static void *on_last_thread(void *unused)
{
    int locals[DEEP];
    if (locals[0] == 77) // @UninitCondition
        sink = 1;
    return wait_for_all(unused);
}

static void *on_reused_stack(void *unused)
{
    int locals[DEEP];
    if (locals[0] == 77) // @UninitCondition
        sink = 2;
    return unused;
}

static void on_last_coroutine(void)
{
    int locals[DEEP];
    if (locals[0] == 77) // @UninitCondition
        sink = 3;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, i < THREADS - 1 ? wait_for_all : on_last_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_create(threads, NULL, on_reused_stack, NULL);
    pthread_join(threads[0], NULL);

    ucontext_t home, coroutine;
    getcontext(&coroutine);
    for (int i = 0; i < COROUTINES; i++) {
        char *pages = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(pages + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
        coroutine.uc_stack = (stack_t){.ss_sp = pages + GUARD_BYTES, .ss_size = STACK_BYTES};
        coroutine.uc_link = &home;
        makecontext(&coroutine, on_last_coroutine, 0);
    }
    swapcontext(&home, &coroutine);
}
