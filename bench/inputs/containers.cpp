// Allocation-heavy C++ that copies padded structs and empty optionals. Argument: threads.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

struct Order {
    char side;
    std::optional<double> limit;
    short venue;
    long id;
};

static long work(unsigned seed)
{
    long sum = 0;
    for (int round = 0; round < 12; round++) {
        std::map<std::string, std::vector<Order>> book;
        for (long i = 0; i < 40000; i++) {
            seed = seed * 1664525 + 1013904223;
            Order order;
            order.side = 'b';
            order.venue = short(seed >> 20);
            order.id = i;
            if (seed & 0x100)
                order.limit = seed % 1000;
            book["instrument-number-" + std::to_string(seed >> 21)].push_back(order);
        }
        for (auto &[name, orders] : book) {
            std::stable_sort(orders.begin(), orders.end(),
                             [](auto &a, auto &b) { return a.venue < b.venue; });
            sum += orders.front().id + long(orders.back().limit.value_or(0));
        }
    }
    return sum;
}

int main(int argc, char **argv)
{
    std::vector<long> sums(argc > 1 ? std::atoi(argv[1]) : 1);
    std::vector<std::thread> threads;
    for (size_t i = 0; i < sums.size(); i++)
        threads.emplace_back([&sums, i] { sums[i] = work(unsigned(i)); });
    for (auto &thread : threads)
        thread.join();
    for (long sum : sums)
        std::printf("%ld\n", sum);
}
