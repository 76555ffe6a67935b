/* Moves the vector and mask registers to and from a struct cpu. Plain moves are several times faster than XSAVE. */

#include "x86/offsets.h"

#define LOW_16 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define HIGH_16 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define MASKS 0, 1, 2, 3, 4, 5, 6, 7

.macro store op, file, numbers:vararg
    .irp n, \numbers
    \op %\file\n, CPU_VECTOR + 64 * \n(%rdi)
    .endr
.endm

.macro fetch op, file, numbers:vararg
    .irp n, \numbers
    \op CPU_VECTOR + 64 * \n(%rdi), %\file\n
    .endr
.endm

/* Leaves the OR of the first 16 registers in register 0. Four chains are quicker than one. */
.macro unite file
    fetch vmovaps, \file, 0, 1, 2, 3
    .irp group, 4, 8, 12
    .irp n, 0, 1, 2, 3
    vorps CPU_VECTOR + 64 * (\group + \n)(%rdi), %\file\n, %\file\n
    .endr
    .endr
    vorps %\file\()1, %\file\()0, %\file\()0
    vorps %\file\()3, %\file\()2, %\file\()2
    vorps %\file\()2, %\file\()0, %\file\()0
.endm

    .text
    .globl cpu_store_vectors, cpu_fetch_vectors, cpu_save_xstate, cpu_load_xstate

/* These two take the struct cpu in rdi, and change no general register. */
cpu_store_vectors:
    cmpl $32, cpu_vector_bytes(%rip)
    jne 1f
    store vmovaps, ymm, LOW_16
    vzeroupper
    ret
1:  ja 2f
    store movaps, xmm, LOW_16
    ret
2:  store vmovaps, zmm, LOW_16, HIGH_16
    .irp n, MASKS
    kmovq %k\n, CPU_MASK + 8 * \n(%rdi)
    .endr
    vzeroupper
    ret

/* Uses the narrowest loads that will do: once the upper halves are in use, Intel processors slow SSE code down. */
cpu_fetch_vectors:
    cmpl $32, cpu_vector_bytes(%rip)
    jne 3f
    unite ymm
1:  vextractf128 $1, %ymm0, %xmm0
    vptest %xmm0, %xmm0
    jnz 2f
    vzeroupper
    fetch vmovaps, xmm, LOW_16
    ret
2:  fetch vmovaps, ymm, LOW_16
    ret
3:  ja 4f
    fetch movaps, xmm, LOW_16
    ret
4:  fetch vmovaps, zmm, HIGH_16
    .irp n, MASKS
    kmovq CPU_MASK + 8 * \n(%rdi), %k\n
    .endr
    unite zmm
    vextractf64x4 $1, %zmm0, %ymm1
    vptest %ymm1, %ymm1
    jz 1b
    fetch vmovaps, zmm, LOW_16
    ret

cpu_save_xstate:
    call cpu_fetch_vectors
    mov cpu_xsave_features(%rip), %eax
    xor %edx, %edx
    xsave64 (%rsi)
    ret

cpu_load_xstate:
    mov cpu_xsave_features(%rip), %eax
    xor %edx, %edx
    xrstor64 (%rsi)
    jmp cpu_store_vectors

    .section .note.GNU-stack, "", @progbits
