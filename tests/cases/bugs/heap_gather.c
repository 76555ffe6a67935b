// build: gcc -O1 -g -mavx2
// about: a gather is checked in its enabled lanes only, however wild the others are

#include <immintrin.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noipa))
#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static volatile long sink;

#define GATHER(table, third, enabled)                                                                        \
    _mm256_mask_i64gather_epi64(_mm256_setzero_si256(), table, _mm256_setr_epi64x(0, 1, third, 2),           \
                                _mm256_setr_epi64x(-1, -1, -(enabled), -1), 8)[2]

NOINLINE static long gather(const long long *table, long third, long enabled)
{
    return GATHER(table, third, enabled);
}

NOINLINE static int load_none(const int *address, int enabled)
{
    return _mm256_extract_epi32(_mm256_maskload_epi32(address, _mm256_set1_epi32(enabled)), 0);
}

int main(void)
{
    long long *table = malloc(5 * sizeof *table);
    for (int i = 0; i < 4; i++)
        table[i] = i;
    for (int round = 0; round < 3; round++) {
        BRANCH_ON(gather(table, 3, 1));
        BRANCH_ON(gather(table, 5, 0));
        BRANCH_ON(gather(table, 1L << 52, 0));
        BRANCH_ON(load_none((int *)0x4141414141414140, 0));
    }
    BRANCH_ON(gather(table, 4, 1)); // @UninitCondition
    BRANCH_ON(gather(table, 5, 1)); // @InvalidRead
    free(table);
}
