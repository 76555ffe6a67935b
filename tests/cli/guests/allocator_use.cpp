// With no argument, correct use of every family. With one, a bug of each kind.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>
#include <thread>
#include <vector>

static volatile int sink;
static volatile size_t impossible = size_t(1) << 60;

struct alignas(128) Wide {
    char bytes[200];
};

static void behave()
{
    std::vector<std::string> texts;
    std::thread([&] {
        for (int i = 0; i < 300; i++)
            texts.emplace_back(i, 'x');
    }).join();
    delete new Wide;
    delete[] new Wide[3];
    free(strdup("text"));
    free(realpath(".", nullptr));
    void *block = realloc(aligned_alloc(64, 128), 5000);
    memset(block, 1, malloc_usable_size(block));
    free(block);
    printf("%d\n", new (std::nothrow) char[impossible] == nullptr);
}

static void misbehave()
{
    char *block = static_cast<char *>(malloc(10));
    sink = block[10];
    if (block[1])
        sink = 1;
    free(block);
    block[0] = 1;
    free(block);
    free(new int);
    delete static_cast<int *>(malloc(sizeof(int)));
    operator delete(new int[3]);
    delete[] new int;
    new long[5];
}

int main(int count, char **)
{
    count > 1 ? misbehave() : behave();
}
