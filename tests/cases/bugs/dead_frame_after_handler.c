// build: gcc -O0 -g
// about: a handler on a stack above the thread's may use what lies between; dead frames are still found after it

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 1 << 16 };

static sigjmp_buf back;
static char *volatile live;

static void handler(int sig)
{
    memset(live, 'x', 3);
    live[3] = 0;
    puts(live);
    if (sig == SIGUSR2)
        siglongjmp(back, 1);
}

static void interrupt(void)
{
    char below[8];
    live = below;
    raise(SIGUSR1);
    if (!sigsetjmp(back, 1))
        raise(SIGUSR2);
}

static void leave_dead_frame(void)
{
    char frame[1000] = {0};
    live = frame;
}

int main(void)
{
    puts("start");
    char local[SIZE], *stacks[] = {malloc(SIZE), local};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    for (int i = 0; i < 2; i++) {
        sigaltstack(&(stack_t){stacks[i], 0, SIZE}, NULL);
        interrupt();
        leave_dead_frame();
        if (i == 0)
            *live = 1; // @InvalidWrite
        else
            *live = 2; // @InvalidWrite
    }
    free(stacks[0]);
}
