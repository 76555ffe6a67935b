// build: gcc -O1 -g
// about: a MAP_GROWSDOWN mapping grows when it is touched below its start, and keeps its protection

#include <stdio.h>
#include <sys/mman.h>

int main(void)
{
    volatile char *top = mmap((void *)(1UL << 36), 4096, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED_NOREPLACE, -1, 0);
    int sum = 0;
    for (int i = 1; i < 100; i++)
        sum += top[-5000 * i]++ + top[-5000 * i];
    printf("%d %d\n", sum, mprotect((void *)top, 4096, PROT_READ | PROT_GROWSDOWN));
}
