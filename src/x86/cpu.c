#include "x86/cpu.h"

#include <cpuid.h>
#include <ucontext.h>

#include "base/log.h"
#include "base/util.h"

const uint8_t gpr_context_index[GPR_COUNT] = {
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

unsigned cpu_vector_bytes, cpu_xsave_bytes;
uint64_t cpu_xsave_features;

enum { EAX, EBX, ECX, EDX };
enum { LEAF_FEATURES = 7, LEAF_XSAVE = 0xd };
enum { XSTATE_AVX = 1 << 2, XSTATE_AVX512 = 7 << 5, XSTATE_PKRU = 1 << 9 };

/* Leaf 7 is where new extensions appear, so it shows only what vigil can decode and check. */
static const uint32_t known_features[2][4] = {
    {
        [EAX] = ~0U,
        /* Not SGX, HLE, RTM, MPX or processor trace. */
        [EBX] = ~(1U << 2 | 1U << 4 | 1U << 11 | 1U << 14 | 1U << 25),
        /* PREFETCHWT1, VBMI, UMIP, PKU, OSPKE, VBMI2, GFNI, VAES, VPCLMULQDQ, VNNI, BITALG, VPOPCNTDQ, RDPID,
         * CLDEMOTE, MOVDIRI. */
        [ECX] = 0x1fU | 1U << 6 | 0x1fU << 8 | 1U << 14 | 1U << 22 | 1U << 25 | 1U << 27,
        /* FSRM, VP2INTERSECT, MD_CLEAR, SERIALIZE, hybrid, AVX512-FP16, and the speculation controls. */
        [EDX] = 1U << 4 | 1U << 8 | 1U << 10 | 3U << 14 | 1U << 23 | 0x3fU << 26,
    },
    /* AVX-VNNI, AVX512-BF16, and the fast string instructions. */
    {[EAX] = 3U << 4 | 7U << 10},
};

void cpu_identify(uint32_t leaf, uint32_t subleaf, uint32_t result[4])
{
    __cpuid_count(leaf, subleaf, result[EAX], result[EBX], result[ECX], result[EDX]);
    if (leaf == LEAF_FEATURES)
        for (int i = EAX; i <= EDX; i++)
            result[i] &= subleaf < COUNT_OF(known_features) ? known_features[subleaf][i] : 0;
}

void cpu_detect(void)
{
    uint32_t words[4], low, high;
    cpu_identify(1, 0, words);
    if (!(words[ECX] & bit_OSXSAVE) || !(words[ECX] & bit_SSE4_1))
        fatal(1, "this processor lacks XSAVE or SSE4.1, which vigil needs");
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    cpu_xsave_features = low & (3 | XSTATE_AVX | XSTATE_AVX512 | XSTATE_PKRU);
    cpu_vector_bytes = low & XSTATE_AVX512 ? 64 : low & XSTATE_AVX ? 32 : 16;

    /* Components lie in the order of their numbers, after the legacy area and the header. */
    int last = 63 - __builtin_clzl(cpu_xsave_features);
    cpu_xsave_bytes = 576;
    if (last >= 2) {
        cpu_identify(LEAF_XSAVE, last, words);
        cpu_xsave_bytes = words[EBX] + words[EAX];
    }
}
