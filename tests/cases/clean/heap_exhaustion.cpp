// build: g++ -O1 -g -std=c++17
// about: an allocation that fails sets errno, calls the new-handler or throws, as it does natively
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <sys/resource.h>

static volatile size_t impossible = size_t(1) << 60;
static void *volatile kept;
static char *reserve;

static void release_reserve()
{
    puts("handler");
    delete[] reserve;
    std::set_new_handler(nullptr);
}

int main()
{
    errno = 0;
    kept = malloc(impossible);
    printf("malloc %d %d\n", !kept, errno == ENOMEM);
    errno = 0;
    kept = calloc(impossible, 64);
    printf("calloc %d %d\n", !kept, errno == ENOMEM);
    void *small = malloc(1), *aligned;
    kept = realloc(small, impossible);
    printf("realloc %d posix_memalign %d\n", !kept, posix_memalign(&aligned, 64, impossible) == ENOMEM);
    free(small);
    kept = new (std::nothrow) char[impossible];
    printf("nothrow %d\n", !kept);
    try {
        kept = operator new(impossible, std::align_val_t(64));
    } catch (const std::bad_alloc &) {
        puts("aligned new threw");
    }

    rlimit limit = {size_t(1) << 30, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    reserve = new char[600 << 20];
    std::set_new_handler(release_reserve);
    char *second = new char[600 << 20];
    kept = second;
    try {
        kept = new char[600 << 20];
    } catch (const std::bad_alloc &) {
        puts("new threw");
    }
    delete[] second;
}
