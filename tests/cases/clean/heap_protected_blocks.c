// build: gcc -O1 -g
// about: guard pages in heap blocks, a large block freed while protected, and MADV_DONTNEED on a block
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static sigjmp_buf back;
char *guarded;

static void on_fault(int number)
{
    siglongjmp(back, number);
}

int main(void)
{
    signal(SIGSEGV, on_fault);
    guarded = aligned_alloc(4096, 8192);
    mprotect(guarded, 4096, PROT_NONE);
    if (!sigsetjmp(back, 1))
        *(volatile char *)guarded = 1;
    else
        puts("guard hit");

    for (int round = 0; round < 120; round++) {
        char *block = aligned_alloc(4096, 64 * 4096);
        memset(block, round, 64 * 4096);
        mprotect(block, 64 * 4096, PROT_READ);
        free(block);
    }

    char *cleared = aligned_alloc(4096, 8192);
    madvise(cleared, 8192, MADV_DONTNEED);
    printf("%d\n", cleared[5000]);
    free(cleared);
}
