// build: gcc -O1 -g
// about: a local that a request has made inaccessible is guarded from direct stores, until its frame dies

#include <valgrind/memcheck.h>

__attribute__((noipa)) static void use(int guarded)
{
    volatile char bytes[256];
    if (guarded)
        (void)VALGRIND_MAKE_MEM_NOACCESS(bytes + 200, 8);
    bytes[199] = 1;
    bytes[200] = 1; // @InvalidWrite
}

__attribute__((noipa)) static void reuse(void)
{
    volatile char bytes[512];
    for (int i = 0; i < 512; i++)
        bytes[i] = 1;
}

int main(void)
{
    use(0);
    use(1);
    reuse();
}
