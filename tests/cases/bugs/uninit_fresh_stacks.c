// build: gcc -O0 -g -pthread
// about: locals are undefined on a thread's fresh or reused stack and on a coroutine's
#include <pthread.h>
#include <stddef.h>
#include <ucontext.h>

static volatile int sink;
static char coroutine_stack[1 << 16];

static void *on_thread(void *unused)
{
    int locals[100];
    if (locals[0] == 77) // @UninitCondition
        sink = 1;
    return unused;
}

static void on_coroutine(void)
{
    int locals[100];
    if (locals[0] == 77) // @UninitCondition
        sink = 2;
}

int main(void)
{
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, on_thread, NULL);
        pthread_join(thread, NULL);
    }
    ucontext_t home, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = sizeof coroutine_stack};
    coroutine.uc_link = &home;
    makecontext(&coroutine, on_coroutine, 0);
    swapcontext(&home, &coroutine);
}
