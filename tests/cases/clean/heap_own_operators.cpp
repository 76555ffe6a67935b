// build: g++ -O0 -g -std=c++17
// about: a program's own operator new and delete run, and mix with the library's other forms
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <vector>

static int news, deletes;

void *operator new(size_t size)
{
    news++;
    return malloc(size);
}

void operator delete(void *block) noexcept
{
    deletes++;
    free(block);
}

int main()
{
    {
        std::vector<int> numbers(100);
        std::ostringstream text;
        text << "long enough to need a block of its own" << numbers[3];
        delete new long;
        delete[] new long[3];
    }
    printf("%d %d\n", news, deletes);
}
