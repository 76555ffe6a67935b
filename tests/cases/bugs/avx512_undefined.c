// build: gcc -O1 -g -march=x86-64-v4
// cpu: avx512vl avx512bw avx512dq
// about: undefined elements follow masks, permutes and ternary logic through ZMM and mask registers

#include <immintrin.h>
#include <signal.h>
#include <stdlib.h>

#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static volatile int sink;
static volatile __mmask16 low_half = 0xff, even = 0x5555;

__attribute__((noipa)) static int lane(__m512i vector, int number)
{
    volatile __v16si lanes = (__v16si)vector;
    return lanes[number];
}

static void wipe(int signal)
{
    (void)signal;
    __asm__ volatile("vpxord %%zmm31, %%zmm31, %%zmm31\n kxorq %%k7, %%k7, %%k7" ::: "xmm31", "k7");
}

int main(void)
{
    int *volatile half = malloc(64), *volatile fresh = malloc(64);
    __m512i counting = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    _mm512_mask_storeu_epi32(half, low_half, counting);
    BRANCH_ON(half[7]);
    BRANCH_ON(half[8]); // @UninitCondition

    __m512i mixed = _mm512_loadu_si512(half);
    BRANCH_ON(lane(mixed, 7));
    BRANCH_ON(lane(mixed, 15)); // @UninitCondition
    BRANCH_ON(_mm512_mask_reduce_add_epi32(low_half, mixed));
    BRANCH_ON(_mm512_reduce_add_epi32(mixed)); // @UninitCondition

    __m512i merged = _mm512_mask_add_epi32(counting, even, mixed, counting);
    BRANCH_ON(lane(merged, 9));
    BRANCH_ON(lane(merged, 10)); // @UninitCondition
    __m512i packed = _mm512_maskz_compress_epi32(even, mixed);
    BRANCH_ON(lane(packed, 3) + lane(packed, 8));
    BRANCH_ON(lane(packed, 4)); // @UninitCondition
    __m512i backwards = _mm512_xor_si512(counting, _mm512_set1_epi32(15));
    BRANCH_ON(lane(_mm512_permutexvar_epi32(backwards, mixed), 8));
    BRANCH_ON(lane(_mm512_permutexvar_epi32(backwards, mixed), 7)); // @UninitCondition
    BRANCH_ON(lane(_mm512_i32gather_epi32(backwards, half, 4), 8));
    BRANCH_ON(lane(_mm512_i32gather_epi32(backwards, half, 4), 7)); // @UninitCondition
    __m512i chosen = _mm512_ternarylogic_epi32(_mm512_maskz_set1_epi32(even, -1), counting, mixed, 0xca);
    BRANCH_ON(lane(chosen, 14));
    BRANCH_ON(lane(chosen, 15)); // @UninitCondition

    _mm512_mask_i32scatter_epi32(fresh, even, backwards, mixed, 4);
    BRANCH_ON(fresh[15]);
    BRANCH_ON(fresh[14]); // @UninitCondition
    BRANCH_ON(fresh[1]);  // @UninitCondition

    BRANCH_ON(_mm512_mask_cmplt_epi32_mask(low_half, mixed, counting));
    BRANCH_ON(_mm512_cmplt_epi32_mask(mixed, counting));                                 // @UninitCondition
    _mm512_mask_storeu_epi32(fresh, _mm512_cmpgt_epi32_mask(mixed, counting), counting); // @UninitCondition
    sink = lane(_mm512_i32gather_epi32(_mm512_and_si512(mixed, backwards), half, 4), 0); // @UninitValue

    signal(SIGTRAP, wipe);
    unsigned mask;
    __asm__ volatile(
        "vmovups (%2), %%zmm31\n kmovw 32(%2), %%k7\n int3\n vmovups %%zmm31, %0\n kmovw %%k7, %1"
        : "=m"(mixed), "=r"(mask)
        : "r"(half)
        : "xmm31", "k7", "memory");
    BRANCH_ON(lane(mixed, 7) + (mask >> 16));
    BRANCH_ON(lane(mixed, 15)); // @UninitCondition
    BRANCH_ON(mask);            // @UninitCondition
    free(half);
    free(fresh);
}
