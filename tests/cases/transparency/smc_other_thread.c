// build: gcc -O2 -g -pthread
// about: one thread patches the jump of another's loop, and churns through enough code to empty the cache

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static unsigned char *code;

static void *spin(void *unused)
{
    (void)unused;
    return ((void *(*)(void))code)();
}

static long churn(int depth)
{
    if (depth)
        return churn(depth - 1) + 1;
    enum { BYTES = 1 << 20 };
    unsigned char *fresh =
        mmap(NULL, BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long sum = 0;
    for (int round = 0; round < 14; round++) {
        unsigned char *at = fresh;
        for (; at < fresh + BYTES - 16; at += 5)
            memcpy(at, (unsigned char[]){0x48, 0x83, 0xc7, (unsigned char)round, 0x90},
                   5); /* add $round, %rdi */
        memcpy(at, "\x48\x89\xf8\xc3", 4);
        sum += ((long (*)(long))fresh)(0);
    }
    return sum;
}

int main(void)
{
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xf3\x90\xeb\xfc\xb8\x2a\0\0\0\xc3", 10); /* 1: pause; jmp 1b; mov $42, %eax; ret */
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
    long (*volatile deep)(int) = churn;
    printf("%ld\n", deep(50));
    __atomic_store_n(code + 3, 0, __ATOMIC_SEQ_CST);
    void *result;
    pthread_join(thread, &result);
    printf("%ld\n", (intptr_t)result);
}
