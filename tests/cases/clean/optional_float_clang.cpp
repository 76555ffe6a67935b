// build: clang++ -O2 -gdwarf-4 -std=c++17
// about: clang indexes a table of constants by a test of an empty optional's payload

#include <cstdio>
#include <memory>
#include <optional>

#define NOINLINE __attribute__((noinline))

template <class T> NOINLINE void fill(std::optional<T> *slot, int i)
{
    new (slot) std::optional<T>;
    if (i % 3)
        *slot = i;
}

template <class T> NOINLINE std::optional<T> grade(std::optional<T> value)
{
    if (value)
        return *value > 3 ? T(1) : T(9);
    return std::nullopt;
}

template <class T> void run()
{
    auto *slots = std::allocator<std::optional<T>>().allocate(6);
    for (int i = 0; i < 6; i++) {
        fill(slots + i, i);
        std::printf("%g\n", grade(slots[i]).value_or(0));
    }
    std::allocator<std::optional<T>>().deallocate(slots, 6);
}

int main()
{
    run<float>();
    run<double>();
}
