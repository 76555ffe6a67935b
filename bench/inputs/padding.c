/* Copies much undefined data: records with padding, half-filled unions and bit-fields, moved by a merge sort.
 */
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 100000 };

struct record {
    char kind;
    unsigned urgent : 1, retries : 3, unused : 7;
    union {
        short small;
        double large;
    };
    int key;
    char note[18];
};

__attribute__((noinline)) static struct record make(unsigned seed)
{
    struct record record;
    record.kind = (char)(seed & 1);
    record.urgent = seed >> 1;
    record.retries = seed >> 2;
    if (record.kind)
        record.small = (short)seed;
    else
        record.large = seed;
    record.key = (int)(seed >> 8);
    return record;
}

static void sort(struct record *records, struct record *spare, int count)
{
    int half = count / 2;
    if (!half)
        return;
    sort(records, spare, half);
    sort(records + half, spare, count - half);
    for (int i = 0; i < half; i++)
        spare[i] = records[i];
    for (int left = 0, right = half, to = 0; left < half; to++)
        records[to] =
            right < count && records[right].key < spare[left].key ? records[right++] : spare[left++];
}

int main(void)
{
    unsigned seed = 1;
    long sum = 0;
    for (int round = 0; round < 10; round++) {
        struct record *records = malloc(COUNT * sizeof *records), *spare = malloc(COUNT * sizeof *spare);
        for (int i = 0; i < COUNT; i++)
            records[i] = make(seed = seed * 1664525 + 1013904223);
        sort(records, spare, COUNT);
        for (int i = 0; i < COUNT; i++)
            sum += records[i].urgent && records[i].kind ? records[i].small * records[i].retries : i;
        free(records);
        free(spare);
    }
    printf("%ld\n", sum);
}
