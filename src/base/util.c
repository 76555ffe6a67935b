#include "base/util.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/log.h"

static void *checked(void *memory, size_t bytes)
{
    if (!memory && bytes)
        fatal(1, "out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

void *allocate(size_t bytes)
{
    return checked(calloc(1, bytes), bytes);
}

void *reallocate(void *old, size_t bytes)
{
    return checked(realloc(old, bytes), bytes);
}

void *reserve_pages(uint64_t address, size_t bytes, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0);
    void *pages = mmap((void *)address, bytes, protection, flags, -1, 0);
    if (pages == MAP_FAILED)
        fatal(1,
              "cannot reserve %zu MiB of address space: %s (see `ulimit -v`, `ulimit -d` and "
              "vm.overcommit_memory)",
              bytes >> 20, strerror(errno));
    madvise(pages, bytes, MADV_DONTDUMP);
    return pages;
}

void advise_huge_pages(void *start, size_t skipped, size_t length)
{
    madvise((char *)start + skipped, length - skipped, MADV_HUGEPAGE);
}

uint64_t clock_nanoseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000UL + time.tv_nsec;
}
