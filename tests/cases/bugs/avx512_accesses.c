// build: gcc -O1 -g -march=x86-64-v4
// cpu: avx512vl avx512bw avx512dq
// about: masks, gathers, scatters, compression and broadcasts are errors just where they touch a bad element

#include <immintrin.h>
#include <stdlib.h>

#define ADD_TO_ALL(element) __asm__ volatile("vpaddd %0%{1to16%}, %%zmm0, %%zmm0" : : "m"(element) : "xmm0")

static volatile __m512i sink;
static volatile __mmask16 five_lanes = 0x1f, six_lanes = 0x3f, five_apart = 0x1111 | 0x8000,
                          six_apart = 0x5511;
static volatile __mmask64 twenty_bytes = 0xfffff;

int main(void)
{
    int *volatile five = calloc(5, sizeof(int)), *volatile many = calloc(31, sizeof(int));
    __m512i counting = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);

    sink = _mm512_loadu_si512(many + 15);
    sink = _mm512_loadu_si512(many + 17); // @InvalidRead
    _mm512_storeu_si512(many + 15, counting);
    _mm512_storeu_si512(many + 17, counting); // @InvalidWrite

    sink = _mm512_maskz_loadu_epi32(five_lanes, five);
    sink = _mm512_maskz_loadu_epi32(six_lanes, five); // @InvalidRead
    sink = _mm512_maskz_loadu_epi8(twenty_bytes, five);
    sink = _mm512_maskz_loadu_epi8(twenty_bytes << 1, five); // @InvalidRead
    _mm512_mask_storeu_epi32(five, five_lanes, counting);
    _mm512_mask_storeu_epi32(five, six_lanes, counting); // @InvalidWrite
    _mm512_mask_cvtepi32_storeu_epi8(five + 4, five_lanes >> 1, counting);
    _mm512_mask_cvtepi32_storeu_epi8(five + 4, five_lanes, counting); // @InvalidWrite

    sink = _mm512_mask_i32gather_epi32(counting, five_lanes, counting, five, 4);
    sink = _mm512_mask_i32gather_epi32(counting, six_lanes, counting, five, 4); // @InvalidRead
    sink = _mm512_i32gather_epi32(counting, many + 15, 4);
    sink = _mm512_i32gather_epi32(counting, many + 16, 4); // @InvalidRead
    _mm512_mask_i32scatter_epi32(five, five_lanes, counting, counting, 4);
    _mm512_mask_i32scatter_epi32(five, six_lanes, counting, counting, 4); // @InvalidWrite

    sink = _mm512_maskz_expandloadu_epi32(five_apart, five);
    sink = _mm512_maskz_expandloadu_epi32(six_apart, five); // @InvalidRead
    _mm512_mask_compressstoreu_epi32(five, five_apart, counting);
    _mm512_mask_compressstoreu_epi32(five, six_apart, counting); // @InvalidWrite

    ADD_TO_ALL(five[4]);
    ADD_TO_ALL(five[5]); // @InvalidRead

    /* What is masked off may be unmapped, or no address at all. */
    sink = _mm512_maskz_loadu_epi32(five_lanes & 0, NULL);
    sink = _mm512_mask_i64gather_epi64(counting, five_lanes & 1, _mm512_maskz_set1_epi64(0xfe, 1L << 59),
                                       five, 8);
    free(many);
    free(five);
}
