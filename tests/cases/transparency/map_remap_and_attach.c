// build: gcc -O2 -g
// about: mremap, hints, MAP_32BIT, System V memory, an AIO ring and twenty thousand mappings

#define _GNU_SOURCE
#include <errno.h>
#include <linux/aio_abi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096, MANY = 20000 };

static char *map(void *hint, size_t pages, int flags)
{
    return mmap(hint, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static int error_of(void *result)
{
    return result == MAP_FAILED ? errno : 0;
}

int main(void)
{
    char *area = map(NULL, 8, 0);
    strcpy(area, "kept");
    munmap(area + 2 * PAGE, 4 * PAGE);
    printf("grown in place %d\n", mremap(area, 2 * PAGE, 4 * PAGE, 0) == area);
    printf("blocked %d\n", error_of(mremap(area, 4 * PAGE, 7 * PAGE, 0)));
    printf("over a hole %d\n", mprotect(area, 8 * PAGE, PROT_READ | PROT_WRITE) ? errno : 0);
    char *moved = mremap(area, 4 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);
    printf("moved %d: %s %d\n", moved != area, moved, moved[899 * PAGE]);
    printf("gone %d\n", error_of(mremap(area, PAGE, 2 * PAGE, MREMAP_MAYMOVE)));
    printf("back: %s\n", (char *)mremap(moved, 900 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, area));
    printf("taken %d\n", error_of(map(area, 1, MAP_FIXED_NOREPLACE)));
    printf("hint %d\n", map((void *)0x7000000000, 1, 0) == (void *)0x7000000000);
    printf("32 bits %d\n", (uintptr_t)map(NULL, 100, MAP_32BIT) < 1UL << 31);
    printf("empty %d, vast %d\n", error_of(map(NULL, 0, 0)), error_of(map(NULL, 1UL << 40, 0)));

    int segment = shmget(IPC_PRIVATE, 3 * PAGE, 0600);
    char *first = shmat(segment, NULL, 0), *second = shmat(segment, NULL, SHM_RDONLY);
    shmctl(segment, IPC_RMID, NULL);
    strcpy(first + PAGE, "shared");
    printf("%s, detached %d", second + PAGE, shmdt(first));
    printf(", free again %d\n", map(first, 3, MAP_FIXED_NOREPLACE) == first);

    aio_context_t context = 0;
    if (syscall(SYS_io_setup, 8, &context) == 0) {
        printf("ring magic %#x", ((unsigned *)context)[4]);
        printf(", destroyed %ld\n", syscall(SYS_io_destroy, context));
    }

    static char *pages[MANY];
    int made = 0;
    for (int i = 0; i < MANY; i++)
        pages[i] = mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < MANY; i++)
        made += munmap(pages[i], PAGE) == 0;
    printf("made %d\n", made);
}
