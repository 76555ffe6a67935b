/* Functions whose costs can be worked out by hand. The argument chooses what main does with them. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                                 \
    __asm__(".pushsection .text\n.type " #name ", @function\n" #name ":\n" body "\n.size " #name             \
            ", .-" #name "\n.popsection")

void spin(long times), tail(long times), fill(char *bytes, long count), walk(char *bytes, long lines);
void poke(char *byte), pick(long index), modify(char *bytes);
FUNCTION(spin, "1: nop; nop; dec %rdi; jnz 1b; ret"); /* 4 * times + 1 */
FUNCTION(tail, "nop; jmp spin");
FUNCTION(fill, "mov %rsi, %rcx; rep stosb; ret"); /* count + 3 */
FUNCTION(walk, "1: mov (%rdi), %al; add $64, %rdi; dec %rsi; jnz 1b; ret");
FUNCTION(poke, "nop; movb $1, (%rdi); nop; nop; ret");
FUNCTION(pick, "lea 1f(%rip), %rax; add %rdi, %rax; jmp *%rax; 1: nop; ret");
FUNCTION(modify, "incb (%rdi); lock incb (%rdi); mov 62(%rdi), %eax; ret");

enum {
    DUMP = 0x43540000,
    ZERO,
    TOGGLE,
    DUMP_AT,
    START,
    STOP,
    CACHEGRIND_START = 0x43470000,
    CACHEGRIND_STOP
};

static void request(long code, const void *argument)
{
    volatile long words[6] = {code, (long)argument};
    long answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "memory", "cc");
}

static _Alignas(4096) char memory[1 << 20];
static sigjmp_buf escape;
static ucontext_t home, away;

static void recurse(int depth)
{
    depth ? recurse(depth - 1) : spin(1);
}

static void middle(void)
{
    spin(100);
}

static void jumper(void)
{
    spin(10);
    siglongjmp(escape, 1);
}

static void on_signal(int number)
{
    if (number == SIGSEGV)
        siglongjmp(escape, 1);
    tail(1000);
}

static void on_tick(int number)
{
}

static void raiser(void)
{
    raise(SIGUSR1);
}

static void coroutine(void)
{
    for (;;) {
        spin(10);
        swapcontext(&away, &home);
    }
}

static void *worker(void *times)
{
    for (int i = 0; i < 1000; i++)
        spin((long)times);
    return NULL;
}

int main(int argc, char **argv)
{
#define IS(word) !strcmp(argv[1], word)
    pthread_t threads[2];
    if (IS("calls")) {
        tail(5);
        middle();
        recurse(4);
        fill(memory, 50);
        pick(0), pick(1), pick(1);
        for (int i = 0; i < 3; i++)
            getppid();
    } else if (IS("escapes")) {
        signal(SIGUSR1, on_signal), signal(SIGSEGV, on_signal);
        if (!sigsetjmp(escape, 1))
            jumper();
        raiser();
        if (!sigsetjmp(escape, 1))
            poke(NULL);
        spin(100000);
    } else if (IS("ticks")) {
        signal(SIGALRM, on_tick);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
        for (int i = 0; i < 1000; i++)
            spin(20000), fill(memory, 20000);
    } else if (IS("coroutine")) {
        getcontext(&away);
        away.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
        makecontext(&away, coroutine, 0);
        for (int i = 0; i < 3; i++)
            swapcontext(&home, &away), tail(10000);
    } else if (IS("caches")) {
        walk(memory, 1024), walk(memory, 1024);
        modify(memory + 500032);
    } else if (IS("threads")) {
        for (long i = 0; i < 2; i++)
            pthread_create(&threads[i], NULL, worker, (void *)(1000 * (i + 1)));
        pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
    } else if (IS("dumps")) {
        spin(1), request(ZERO, 0), spin(10), request(DUMP_AT, "first\nhint");
        spin(100), request(TOGGLE, 0), spin(7), request(TOGGLE, 0), request(DUMP, 0), spin(1000);
    } else if (IS("switches")) {
        spin(1), request(START, 0), request(CACHEGRIND_START, 0), spin(10);
        request(STOP, 0), request(CACHEGRIND_STOP, 0), spin(100);
        request(START, 0), request(CACHEGRIND_START, 0), spin(1000);
    } else if (IS("fork")) {
        fork() ? wait(NULL), spin(1) : spin(10);
    }
    return 0;
}
