// build: gcc -O2 -g -march=x86-64-v4
// cpu: avx512vl avx512bw avx512dq
// about: ZMM and mask registers survive handlers and system calls, and a handler sees and edits them in its frame

#define _GNU_SOURCE
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define VECTORS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define MASKS "0,1,2,3,4,5,6,7"

enum { STATE_MASKS = 5, STATE_HIGH_16 = 7 };

static struct state {
    uint8_t vector[32][64];
    uint64_t mask[8];
} in, out;
static volatile int ticks;
static int seen_in_frame;

/* Only for a function of its own, which may change all of these registers. */
#define WITH_STATE(code, ...)                                                                                \
    __asm__ volatile(".irp n," VECTORS "\n vmovups 64*\\n(%[in]), %%zmm\\n\n .endr\n"                        \
                     ".irp n," MASKS "\n kmovq 2048+8*\\n(%[in]), %%k\\n\n .endr\n" code "\n"                \
                     ".irp n," VECTORS "\n vmovups %%zmm\\n, 64*\\n(%[out])\n .endr\n"                       \
                     ".irp n," MASKS "\n kmovq %%k\\n, 2048+8*\\n(%[out])\n .endr\n"                         \
                     :                                                                                       \
                     : [in] "r"(&in), [out] "r"(&out), __VA_ARGS__                                           \
                     : "rax", "rcx", "r11", "cc", "memory")

static void wipe(void)
{
    __asm__ volatile(".irp n," VECTORS "\n vpxord %zmm\\n, %zmm\\n, %zmm\\n\n .endr\n"
                     ".irp n," MASKS "\n kxorq %k\\n, %k\\n, %k\\n\n .endr");
}

static void on_tick(int signal)
{
    (void)signal;
    wipe();
    ticks++;
}

static uint8_t *component(ucontext_t *context, int number)
{
    unsigned size, offset, unused;
    __cpuid_count(0xd, number, size, offset, unused, unused);
    return (uint8_t *)context->uc_mcontext.fpregs + offset;
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    uint8_t *masks = component(context, STATE_MASKS), *high = component(context, STATE_HIGH_16);
    seen_in_frame = !memcmp(masks, in.mask, sizeof in.mask) && !memcmp(high, in.vector[16], 16 * 64);
    masks[3 * 8] ^= 1;
    high[15 * 64 + 63] ^= 1;
    wipe();
}

__attribute__((noipa)) static void across_timer(void)
{
    WITH_STATE("1: cmpl $40, %[ticks]\n jl 1b", [ticks] "m"(ticks));
}

__attribute__((noipa)) static void across_system_call(void)
{
    WITH_STATE("mov %[number], %%eax\n syscall", [number] "i"(SYS_getppid));
}

__attribute__((noipa)) static void across_trap(void)
{
    WITH_STATE("int3", "i"(0));
}

int main(void)
{
    for (size_t i = 0; i < sizeof in; i++)
        ((uint8_t *)&in)[i] = i * 7 + i / 256 + 1;
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    across_timer();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("timer %d\n", !memcmp(&in, &out, sizeof in));

    memset(&out, 0, sizeof out);
    across_system_call();
    printf("system call %d\n", !memcmp(&in, &out, sizeof in));

    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    across_trap();
    out.mask[3] ^= 1;
    out.vector[31][63] ^= 1;
    printf("frame %d, edits %d\n", seen_in_frame, !memcmp(&in, &out, sizeof in));
}
