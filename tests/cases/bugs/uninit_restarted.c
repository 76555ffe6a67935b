// build: gcc -O1 -g
// about: an instruction that faults and is run again moves its undefined bits once

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static volatile long *page;
static volatile int sink, faults;

static void open_page(int number)
{
    (void)number;
    faults++;
    mprotect((void *)page, 4096, PROT_READ | PROT_WRITE);
}

#define RESTART(instruction, content, protection, value)                                                     \
    ({                                                                                                       \
        long result = (long)(value);                                                                         \
        *page = (content);                                                                                   \
        mprotect((void *)page, 4096, protection);                                                            \
        __asm__ volatile(instruction : "+&r"(result) : "r"(page) : "memory", "cc");                          \
        result;                                                                                              \
    })
#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

int main(void)
{
    volatile long *raw = malloc(8);
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, open_page);
    RESTART("mov (%0), %0", *raw, PROT_NONE, page);
    RESTART("movzbq (%0), %0", *raw, PROT_NONE, page);
    RESTART("add (%0), %0", *raw, PROT_NONE, page);
    long swapped = RESTART("xchg %0, (%1)", *raw, PROT_READ, 5);
    BRANCH_ON(*page);
    BRANCH_ON(swapped); // @UninitCondition
    RESTART("shlq $8, (%1)", *raw & 0xff, PROT_READ, 0);
    BRANCH_ON(*page & 0xff0000);
    BRANCH_ON(*page & 0xff00); // @UninitCondition
    printf("%d\n", faults);
    free((void *)raw);
}
