#include "translate/x86/gate.h"

#define VCPU(offset) %fs:vcpu@tpoff + offset
#define GUEST_RSP VCPU(4 * 8)
#define TRAP_FLAG 0x100
#define SLOW_FLAGS 0x240400 /* ID, AC and DF, which only popf can bring back */

.macro each_register_but_rsp action
    .set number, 0
    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if number != 4
    \action \name
    .endif
    .set number, number + 1
    .endr
.endm

.macro store_register name
    mov %\name, VCPU(number * 8)
.endm

.macro fetch_register name
    mov VCPU(number * 8), %\name
.endm

.macro address_of_vcpu
    mov %fs:0, %rdi
    lea vcpu@tpoff(%rdi), %rdi
.endm

/* Saves all but rsp, and leaves the flags fit for C. */
.macro store_guest
    each_register_but_rsp store_register
    pushfq
    pop %rax
    mov %rax, VCPU(CPU_RFLAGS)
    test $SLOW_FLAGS, %eax
    jz 1f
    push $0
    popfq
1:  address_of_vcpu
    call cpu_store_vectors
.endm

/* Loads the record whose offset the cache pushed into `record`, and sets the guest's rip from it. */
.macro open_callout record
    mov 8(%rsp), \record
    add cache_base(%rip), \record
    mov 8(\record), %rax
    mov %rax, VCPU(CPU_RIP)
.endm

    .text
    .globl gate_enter, gate_exit, gate_abandon, gate_callout, gate_replacement, gate_tails_start, gate_tails_end

gate_enter:
    .irp name, rbx, rbp, r12, r13, r14, r15, rax
    push %\name
    .endr
    mov %rsp, VCPU(VCPU_ENGINE_SP)
    mov %rdi, VCPU(VCPU_RESUME_AT)
    jmp enter_tail

gate_exit:
    mov %rsp, GUEST_RSP
    mov VCPU(VCPU_ENGINE_SP), %rsp
    store_guest
gate_abandon:
    mov VCPU(VCPU_ENGINE_SP), %rsp
    .irp name, rax, r15, r14, r13, r12, rbp, rbx
    pop %\name
    .endr
    ret

    .p2align 4
gate_callout:
    store_guest
    open_callout %rdi
    call *(%rdi)
fetch_vectors_then_guest:
    address_of_vcpu
    call cpu_fetch_vectors
    jmp fetch_guest

/* The calling convention has freed the flags and the vector registers. Returns with ZF set if the guest's own
 * function is to run. */
    .p2align 4
gate_replacement:
    each_register_but_rsp store_register
    open_callout %rsi
    address_of_vcpu
    movb $1, VCPU(VCPU_IN_REPLACEMENT)
    call *(%rsi)
    movb $0, VCPU(VCPU_IN_REPLACEMENT)
    mov %al, VCPU(VCPU_REPLACEMENT_RETURNED)
gate_tails_start:
    cmpl $0, VCPU(VCPU_INTERRUPTED)
    jne 2f
1:  /* C has kept the others. */
    .set number, 0
    .irp name, rax, rcx, rdx, -, -, -, rsi, rdi, r8, r9, r10, r11
    .ifnc \name, -
    fetch_register \name
    .endif
    .set number, number + 1
    .endr
    cmpb $0, VCPU(VCPU_REPLACEMENT_RETURNED)
    ret
2:  /* A debugger may have changed any register. */
    each_register_but_rsp fetch_register
    push $TRAP_FLAG
    popfq
    jmp 1b

enter_tail:
    call fetch_vectors_then_guest
    mov GUEST_RSP, %rsp
    jmp *VCPU(VCPU_RESUME_AT)

/* Restores the flags and all general registers but rsp. If an interrupt is due, it starts single steps. */
fetch_guest:
    mov VCPU(CPU_RFLAGS), %rcx
    cmpl $0, VCPU(VCPU_INTERRUPTED)
    jne 2f
    test $SLOW_FLAGS, %ecx
    jnz 3f
    mov %ecx, %eax
    xchg %al, %ah
    shl $4, %al /* OF to the top */
    and $0x80, %al
    add %al, %al
    sahf
1:  each_register_but_rsp fetch_register
    ret
2:  or $TRAP_FLAG, %ecx
3:  push %rcx
    popfq
    jmp 1b
gate_tails_end:

/* Calls the function in rax, and keeps all but the status flags. */
    .globl gate_from_light
gate_from_light:
    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx, rbp
    push %\name
    .endr
    mov %rax, %rbx
    pushfq
    mov %rsp, %rbp
    and $-16, %rsp
    testl $SLOW_FLAGS, (%rbp)
    jz 1f
    push $0
    popfq
1:  address_of_vcpu
    call cpu_store_vectors
    call *%rbx
    address_of_vcpu
    call cpu_fetch_vectors
    mov %rbp, %rsp
    jmp back_to_light

    .section light_code, "ax", @progbits
back_to_light:
    pop %rax
    cmpl $0, VCPU(VCPU_INTERRUPTED)
    jne 2f
    test $SLOW_FLAGS, %eax
    jnz 3f
1:  .irp name, rbp, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop %\name
    .endr
    ret
2:  or $TRAP_FLAG, %eax
3:  push %rax
    popfq
    jmp 1b

    .section .note.GNU-stack, "", @progbits
