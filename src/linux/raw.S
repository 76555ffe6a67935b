/* See raw.h. */
#include <sys/syscall.h>

.intel_syntax noprefix
.text

.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

.macro label name
    .globl \name
\name:
.endm

.macro load_arguments from
    mov r11, \from
    mov rdi, [r11]
    mov rsi, [r11 + 8]
    mov rdx, [r11 + 16]
    mov r10, [r11 + 24]
    mov r8, [r11 + 32]
    mov r9, [r11 + 40]
.endm

function kernel_cancellable
    .cfi_startproc
    mov rcx, rdi
    mov rax, rsi
    load_arguments rdx
label cancellable_start
    cmp dword ptr [rcx], 0
    jne cancellable_cancel
    syscall
label cancellable_end
    ret
label cancellable_cancel
    mov rax, -512
    ret
    .cfi_endproc

function kernel_call
    .cfi_startproc
    mov rax, rdi
    load_arguments rsi
    syscall
    ret
    .cfi_endproc

function kernel_clone
    push rbx
    push r12
    mov rbx, rdx
    mov r12, rcx
    mov rax, rdi
    load_arguments rsi
    syscall
    test rax, rax
    jz 1f
    pop r12
    pop rbx
    ret
1:  xor ebp, ebp
    mov rdi, r12
    call rbx
    ud2

function copy_or_fail
    .cfi_startproc
    mov rcx, rdx
label copy_instruction
    rep movsb
    mov eax, 1
    ret
function touch_or_fail
    mov eax, 1
    test sil, sil
    jnz 1f
    test [rdi], al
    ret
1:  lock or byte ptr [rdi], 0
    ret
label copy_failed
    xor eax, eax
    ret
    .cfi_endproc

/* Debuggers know a signal frame by this name and these bytes. */
    nop
function signal_restorer
__restore_rt:
    mov rax, SYS_rt_sigreturn
    syscall

function run_on_stack
    .cfi_startproc
    .cfi_undefined rip
    mov rsp, rdi
    xor ebp, ebp
    call rsi
    ud2
    .cfi_endproc

.section .note.GNU-stack, "", @progbits
