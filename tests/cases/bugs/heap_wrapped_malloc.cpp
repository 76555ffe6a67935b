// build: g++ -O0 -g
// about: a malloc that counts and passes the call on still runs, and its blocks are checked
#include <cstdio>
#include <dlfcn.h>

static int calls;
static volatile char sink;

extern "C" void *malloc(size_t size) noexcept
{
    static auto next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    calls++;
    return next(size);
}

int main()
{
    int before = calls;
    char *block = new char[10];
    sink = block[10]; // @InvalidRead
    delete[] block;
    printf("%d\n", calls - before);
}
